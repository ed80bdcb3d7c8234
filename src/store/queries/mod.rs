//! Queries, by table. Reads are methods of `ReadTransaction`, and writes of `WriteTransaction`.
//! A query for a principal takes its `Scope`, or a `Draft` that was read with that scope.

/// Defines `$row`, which selects the columns of `$table` by name, and its conversion to `$type`.
macro_rules! define_row {
    ($row:ident for $type:ident in $table:path { $($field:ident: $field_type:ty,)* }) => {
        #[derive(diesel::Queryable, diesel::Selectable)]
        #[diesel(table_name = $table)]
        pub(super) struct $row {
            $($field: $field_type,)*
        }

        impl From<$row> for $type {
            fn from(row: $row) -> Self {
                Self { $($field: row.$field,)* }
            }
        }
    };
}

/// Loads the rows of `$query` as `$row`, on the database of `$transaction`.
macro_rules! load_rows {
    ($transaction:expr, $row:ty, $query:expr) => {{
        let query = $query;
        with_connection!($transaction.connection, |connection| {
            query.select(<$row>::as_select()).load::<$row>(connection)
        })?
        .into_iter()
    }};
}

/// Loads the rows of `$query` whose `$column` is one of `$ids`. PostgreSQL gets one statement.
/// SQLite gets one per id, since diesel does not cache a statement with an IN list.
macro_rules! load_by_binary_ids {
    ($transaction:expr, $query:expr, $column:expr, $ids:expr) => {
        match &mut *$transaction.connection {
            DbConnection::Postgres(connection) if $ids.len() > 0 => {
                $query.filter($column.eq_any($ids)).load(connection)?
            }
            DbConnection::Postgres(_) => Vec::new(),
            DbConnection::Sqlite(connection) => {
                let find_row = |id| $query.filter($column.eq(id)).get_result(connection).optional();
                $ids.map(find_row).filter_map(Result::transpose).collect::<Result<_, _>>()?
            }
        }
    };
}

mod api_keys;
mod audit_events;
mod audit_feed;
mod audit_search;
mod audit_summary;
mod deliveries;
mod delivery_attempts;
pub(super) mod draft_row;
mod drafts;
mod grant_actors;
mod history;
mod idempotency_records;
mod listing;
mod rejection_counters;
mod revisions;
mod sign_ins;
mod skus;
mod store_state;
mod webhooks;
mod work_queue;

pub use self::{
    audit_search::EventSearch,
    history::StoredRevision,
    idempotency_records::{IdempotencyRecord, IdempotencyRecordId},
    listing::DraftSearch,
    rejection_counters::RejectionCounters,
    revisions::{NewRevision, RevisionKey},
    sign_ins::SignInKind,
    skus::{SkuChange, SkuKey},
};
