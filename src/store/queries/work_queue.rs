//! The drafts that `POST /v1/leases` returns, in order of `claimable_at`.

use diesel::{prelude::*, sql_types::Bool};

use super::draft_row::DraftRow;
use crate::{
    domain::{Draft, Scope, Time},
    store::{
        StoreResult, WriteTransaction,
        backend::{
            DbConnection,
            bulk::{Statement, column, parameter},
            types::DbTimestamp,
        },
        schema::drafts,
    },
};

const LOOK_AHEAD_MAX: usize = 1024;

/// Locks and loads the first `$count` drafts of `$query` that no other transaction holds.
macro_rules! lock_queue_head {
    ($transaction:expr, $query:expr, $count:expr) => {{
        let limit = i64::try_from($count).unwrap_or(i64::MAX);
        let head = $query.order((drafts::claimable_at, drafts::id)).limit(limit);
        let rows = match &mut *$transaction.connection {
            DbConnection::Sqlite(connection) => head.select(DraftRow::as_select()).load(connection),
            DbConnection::Postgres(connection) => head
                .select(DraftRow::as_select())
                .for_no_key_update()
                .skip_locked()
                .load(connection),
        }?;
        Ok($transaction.convert_draft_rows(rows))
    }};
}

impl WriteTransaction<'_> {
    /// Locks up to `count` drafts that have waited longest without a live lease.
    pub fn lock_claimable_drafts(
        &mut self,
        scope: &Scope,
        count: usize,
    ) -> StoreResult<Vec<Draft>> {
        let mut look_ahead = count;
        loop {
            let now = self.now();
            let mut drafts = self.lock_due(scope, look_ahead, now)?;
            // A save extends a lease without advancing `claimable_at`, so that is corrected here.
            let mut corrections = Vec::new();
            for draft in &drafts {
                let expires_at = draft.current_grant().map(|grant| grant.expires_at);
                if draft.claimable_at < expires_at {
                    corrections
                        .push([parameter("id", &draft.id), column("claimable_at", expires_at)]);
                }
            }
            if corrections.is_empty() {
                drafts.truncate(count);
                if drafts.len() < count {
                    drafts.extend(self.lock_future_dated(scope, count - drafts.len(), now)?);
                }
                return Ok(drafts);
            }
            self.execute_bulk(
                Statement::Update { table: "drafts", filter: "drafts.id = :id" },
                &corrections,
            )?;
            look_ahead = count.max(LOOK_AHEAD_MAX.min(look_ahead * 2));
        }
    }

    fn lock_due(&mut self, scope: &Scope, count: usize, now: Time) -> StoreResult<Vec<Draft>> {
        let due = drafts::table.filter(drafts::claimable_at.le(DbTimestamp(now)));
        match scope.merchant() {
            None => lock_queue_head!(self, due, count),
            Some(merchant) => {
                lock_queue_head!(self, due.filter(drafts::merchant.eq(merchant)), count)
            }
        }
    }

    /// A draft without a lease is claimable whatever the time. It is dated after `now` only if the
    /// clock was set back since it was queued.
    fn lock_future_dated(
        &mut self,
        scope: &Scope,
        count: usize,
        now: Time,
    ) -> StoreResult<Vec<Draft>> {
        // With the OR, the planner cannot choose the merchant's index, which has every live lease.
        let covers_all = scope.merchant().is_none().into_sql::<Bool>();
        let future_dated = drafts::table
            .filter(drafts::claimable_at.gt(DbTimestamp(now)).and(drafts::lease_seconds.is_null()))
            .filter(drafts::merchant.eq(scope.merchant().unwrap_or_default()).or(covers_all));
        lock_queue_head!(self, future_dated, count)
    }

    /// A new epoch has ended every lease, so no draft needs to wait for one to expire.
    pub(in crate::store) fn make_leased_drafts_claimable(&mut self) -> StoreResult<()> {
        let now = DbTimestamp(self.now());
        let leased = drafts::table.filter(drafts::claimable_at.gt(now));
        let update = diesel::update(leased).set(drafts::claimable_at.eq(now));
        with_connection!(self.connection, |connection| update.execute(connection))?;
        Ok(())
    }
}
