//! On PostgreSQL, an epoch lasts as long as the server's start time and the tables' identity match
//! those in `epoch_server_identity`. That table is UNLOGGED, so any recovery empties it.

use diesel::{
    connection::SimpleConnection,
    prelude::*,
    sql_types::{BigInt, Bool, Nullable, Text},
};

use crate::{
    domain::{Epoch, EpochCause, EpochId, Generation, Time},
    store::{
        StoreError, StoreResult,
        backend::{TransactionContext, check_version, prepared::prepared, types::UtcTime},
    },
};

/// A restore gives the database, the table or the epoch's row a new identity.
macro_rules! identity_sql {
    () => {
        "concat_ws('/', (SELECT oid FROM pg_database WHERE datname = current_database()),
                   epochs.tableoid, epochs.xmin)"
    };
}

#[derive(Queryable)]
struct StoreState {
    schema_version: Option<String>,
    is_read_only: bool,
    now: Time,
    epoch_id: EpochId,
    floor: Generation,
    /// Both are null once a recovery has emptied `epoch_server_identity`.
    has_same_start_time: Option<bool>,
    has_same_identity: Option<bool>,
}

/// Runs inside each transaction, since a pooler hides a reconnect to another server.
pub fn check_epoch(connection: &mut PgConnection) -> StoreResult<TransactionContext> {
    type Row = (Nullable<Text>, Bool, UtcTime, Text, BigInt, Nullable<Bool>, Nullable<Bool>);
    let query = prepared::<Row>(concat!(
        "SELECT (SELECT max(version) FROM __diesel_schema_migrations), is_read_only(),
                clock_timestamp(), epochs.id, epochs.floor,
                server.server_started_at = pg_postmaster_start_time(), server.identity = ",
        identity_sql!(),
        " FROM epochs LEFT JOIN epoch_server_identity AS server ON server.epoch = epochs.id
          WHERE epochs.number = (SELECT max(number) FROM epochs)"
    ));
    let state: Option<StoreState> = query.get_result(connection).optional()?;
    let state = state.ok_or(StoreError::EpochDue(EpochCause::First))?;
    if state.is_read_only {
        return Err(StoreError::ReadOnly);
    }
    // The table is empty only while a dump is being restored, which also ends the epoch.
    state.schema_version.as_deref().map_or(Ok(()), check_version)?;
    let cause = match (state.has_same_start_time, state.has_same_identity) {
        (Some(true), Some(true)) => {
            let epoch = Epoch { id: state.epoch_id, floor: state.floor };
            return Ok(TransactionContext::new(epoch, state.now));
        }
        (_, None) => EpochCause::DatabaseRecovered,
        (_, Some(false)) => EpochCause::DatabaseRestored,
        (_, Some(true)) => EpochCause::DatabaseRestarted,
    };
    Err(StoreError::EpochDue(cause))
}

/// A dump is restored table by table, and its indexes come last. An epoch that began before then
/// would have the wrong floor, and its rows would collide with those still to be restored.
pub fn require_complete_restore(connection: &mut PgConnection) -> StoreResult<()> {
    let query = prepared::<Bool>("SELECT to_regclass('drafts_by_reference') IS NOT NULL");
    if query.get_result(connection)? {
        return Ok(());
    }
    let cause = "the index drafts_by_reference is missing, as while a dump is being restored";
    Err(StoreError::Unreachable(cause.to_owned()))
}

pub fn record_server_identity(connection: &mut PgConnection) -> QueryResult<()> {
    connection.batch_execute(concat!(
        "DELETE FROM epoch_server_identity;
         INSERT INTO epoch_server_identity SELECT id, pg_postmaster_start_time(), ",
        identity_sql!(),
        " FROM epochs ORDER BY number DESC LIMIT 1"
    ))
}

pub fn query_time(connection: &mut PgConnection) -> QueryResult<Time> {
    prepared::<UtcTime>("SELECT clock_timestamp()").get_result(connection)
}
