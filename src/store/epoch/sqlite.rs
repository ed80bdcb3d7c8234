//! On SQLite, a running process detects a restore by comparing the store with the position that it
//! last observed. The clean-shutdown marker covers the time between processes.

use chrono::Utc;
use diesel::{
    prelude::*,
    sql_types::{BigInt, Text},
};
use parking_lot::Mutex;

use crate::{
    domain::{Epoch, EpochCause, EpochId, Generation},
    store::{
        StoreError, StoreResult,
        backend::{TransactionContext, check_version, prepared::prepared},
        schema::epochs,
    },
};

/// A point in the store's history.
#[derive(Clone, Debug, Default)]
pub struct CommitPosition {
    pub commit_count: i64,
    pub epoch_number: i64,
    /// The two counts alone would accept a longer history that an earlier restore had abandoned.
    pub epoch_id: Option<EpochId>,
}

#[derive(Queryable)]
struct StoreState {
    epoch_number: i64,
    epoch_id: EpochId,
    floor: Generation,
    commit_count: i64,
    schema_version: String,
}

pub fn check_epoch(
    connection: &mut SqliteConnection,
    last_observed: &Mutex<CommitPosition>,
) -> StoreResult<TransactionContext> {
    // Copied before the query takes the transaction's snapshot, which therefore cannot be older.
    let expected = last_observed.lock().clone();
    let query = prepared::<(BigInt, Text, BigInt, BigInt, Text)>(
        "SELECT number, id, floor, (SELECT commits FROM store_state),
                (SELECT max(version) FROM __diesel_schema_migrations)
         FROM epochs ORDER BY number DESC LIMIT 1",
    );
    let Some(state) = query.get_result::<StoreState>(connection).optional()? else {
        let cause =
            if expected.epoch_number == 0 { EpochCause::First } else { EpochCause::Rewound };
        return Err(StoreError::EpochDue(cause));
    };
    check_version(&state.schema_version)?;
    let has_expected_epoch = match expected.epoch_id {
        Some(id) if id != state.epoch_id => has_epoch(connection, &id)?,
        _ => true,
    };
    if state.commit_count < expected.commit_count || !has_expected_epoch {
        return Err(StoreError::EpochDue(EpochCause::Rewound));
    }
    let mut last_observed = last_observed.lock();
    if state.epoch_number > last_observed.epoch_number {
        last_observed.epoch_number = state.epoch_number;
        last_observed.epoch_id = Some(state.epoch_id.clone());
    }
    Ok(TransactionContext::new(Epoch { id: state.epoch_id, floor: state.floor }, Utc::now()))
}

fn has_epoch(connection: &mut SqliteConnection, id: &EpochId) -> QueryResult<bool> {
    let epoch = epochs::table.filter(epochs::id.eq(id.as_str()));
    diesel::select(diesel::dsl::exists(epoch)).get_result(connection)
}

/// Returns the new count, which is above `observed_count` even after a restore.
pub fn increment_commit_count(
    connection: &mut SqliteConnection,
    observed_count: i64,
) -> QueryResult<i64> {
    prepared::<BigInt>("UPDATE store_state SET commits = max(commits, ")
        .bind::<BigInt, _>(observed_count, ") + 1 RETURNING commits")
        .get_result(connection)
}
