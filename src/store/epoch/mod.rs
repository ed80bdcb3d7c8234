//! Detects that a new epoch is due, and inserts it. `docs/epochs.md` lists the events that end one.

mod postgres;
mod sqlite;

use chrono::Utc;
use diesel::prelude::*;
use parking_lot::Mutex;

use self::sqlite::CommitPosition;
use super::{
    Access, StoreResult,
    backend::{DbConnection, TransactionContext, types::DbTimestamp},
    schema::{epoch_secrets, epochs},
};
use crate::domain::{Epoch, EpochCause, EpochId, Generation, digest};

pub struct EpochMonitor {
    /// Only a server counts its commits. A CLI command's increments could mask a restore.
    counts_commits: bool,
    /// Used on SQLite only.
    last_observed: Mutex<CommitPosition>,
}

#[derive(Queryable, Selectable)]
#[diesel(table_name = epochs)]
struct EpochRow {
    number: i64,
    id: EpochId,
    floor: Generation,
}

impl EpochMonitor {
    pub fn new(access: Access) -> Self {
        Self { counts_commits: access == Access::Serve, last_observed: Mutex::default() }
    }

    /// Must be a transaction's first query. Fails with `EpochDue` unless the history is continuous,
    /// and also checks the schema version.
    pub fn check(&self, connection: &mut DbConnection) -> StoreResult<TransactionContext> {
        match connection {
            DbConnection::Sqlite(connection) => {
                sqlite::check_epoch(connection, &self.last_observed)
            }
            DbConnection::Postgres(connection) => postgres::check_epoch(connection),
        }
    }

    /// Call it just before COMMIT, and pass its result to [`Self::observe_commit`] afterwards.
    pub fn count_commit(&self, connection: &mut DbConnection) -> QueryResult<i64> {
        match connection {
            DbConnection::Sqlite(connection) if self.counts_commits => {
                let observed_count = self.last_observed.lock().commit_count;
                sqlite::increment_commit_count(connection, observed_count)
            }
            _ => Ok(0),
        }
    }

    pub fn observe_commit(&self, commit_count: i64, epoch_id: EpochId) {
        let mut last_observed = self.last_observed.lock();
        last_observed.commit_count = commit_count;
        last_observed.epoch_id = Some(epoch_id);
    }

    /// `db_connection` must be in an exclusive transaction.
    pub fn insert_next(
        &self,
        db_connection: &mut DbConnection,
        cause: EpochCause,
    ) -> StoreResult<TransactionContext> {
        let now = match db_connection {
            DbConnection::Sqlite(_) => Utc::now(),
            DbConnection::Postgres(connection) => {
                postgres::require_complete_restore(connection)?;
                postgres::query_time(connection)?
            }
        };
        let latest = find_latest(db_connection)?;
        let (stored_number, stored_floor) = latest.map_or_default(|row| (row.number, row.floor));
        // This process may have observed an epoch that a restore has removed.
        let number = stored_number.max(self.last_observed.lock().epoch_number) + 1;
        let floor = if number == 1 {
            Generation::ZERO
        } else {
            Epoch::compute_next_floor(stored_floor, now)
        };

        let id = digest::generate_random_text(16).to_ascii_lowercase();
        let epoch_row = (
            epochs::number.eq(number),
            epochs::id.eq(&id),
            epochs::floor.eq(floor.get()),
            epochs::cause.eq(cause.to_string()),
            epochs::started_at.eq(DbTimestamp(now)),
        );
        let secret_row =
            (epoch_secrets::epoch.eq(&id), epoch_secrets::secret.eq(digest::generate_secret()));
        with_connection!(db_connection, |connection| {
            diesel::insert_into(epochs::table).values(epoch_row).execute(connection)?;
            diesel::insert_into(epoch_secrets::table).values(secret_row).execute(connection)?;
        });
        if let DbConnection::Postgres(connection) = db_connection {
            postgres::record_server_identity(connection)?;
        }
        Ok(TransactionContext::new(Epoch { id: id.into(), floor }, now))
    }
}

/// For a process with `Access::Read`, which must not start an epoch.
pub fn load_unchecked(connection: &mut DbConnection) -> StoreResult<TransactionContext> {
    let epoch =
        find_latest(connection)?.map_or_default(|row| Epoch { id: row.id, floor: row.floor });
    Ok(TransactionContext::new(epoch, Utc::now()))
}

fn find_latest(db_connection: &mut DbConnection) -> QueryResult<Option<EpochRow>> {
    let newest_first = epochs::table.order(epochs::number.desc());
    with_connection!(db_connection, |connection| {
        newest_first.select(EpochRow::as_select()).first(connection).optional()
    })
}
