//! One INSERT, UPDATE or DELETE for many rows, written once for both databases. It is for the
//! tables that commands write; other tables use diesel.
//!
//! diesel prepares its own UPDATEs and batch INSERTs on every execution. These statements are
//! prepared once per connection. SQLite executes one per row. PostgreSQL executes one for all rows,
//! over `unnest` of one array per column, since there the round trip is the main cost.

/// Lets diesel execute `$type`, and cache it by its SQL text.
macro_rules! impl_cached_query {
    ($type:ident) => {
        impl diesel::query_builder::QueryId for $type<'_> {
            type QueryId = ();
            const HAS_STATIC_QUERY_ID: bool = false;
        }

        impl diesel::query_builder::Query for $type<'_> {
            type SqlType = diesel::sql_types::Text;
        }

        impl<Connection> diesel::RunQueryDsl<Connection> for $type<'_> {}
    };
}

mod postgres;
mod sqlite;
mod statement;
mod value;

pub use self::{
    statement::Statement,
    value::{BindValue, column, parameter},
};

use diesel::RunQueryDsl;

use super::{
    DbConnection, WriteTransaction,
    sqlite::{CacheSize, set_cache_size},
};
use crate::{domain::DraftId, store::StoreResult};

/// Each row may change a page or two of its own, and SQLite's default cache holds under 2,000.
const LARGE_CACHE_ROW_COUNT: usize = 1000;

/// In both methods, every row must have the same names, in the same order.
impl WriteTransaction<'_> {
    pub(in crate::store) fn execute_bulk<'a>(
        &mut self,
        statement: Statement<'_>,
        rows: &[impl AsRef<[BindValue<'a>]>],
    ) -> StoreResult<()> {
        let rows: Vec<_> = rows.iter().map(AsRef::as_ref).collect();
        let needs_large_cache = rows.len() >= LARGE_CACHE_ROW_COUNT && !self.is_postgres();
        self.has_large_buffer |= needs_large_cache;
        match &mut *self.connection {
            _ if rows.is_empty() => {}
            DbConnection::Sqlite(connection) => {
                if needs_large_cache {
                    set_cache_size(connection, CacheSize::Large)?;
                }
                sqlite::execute(connection, statement, &rows)?;
            }
            DbConnection::Postgres(connection) => {
                postgres::ArrayQuery::new(statement, "", &rows).execute(connection)?;
            }
        }
        Ok(())
    }

    /// For a `statement` on `drafts`, with the id first in each row. Returns the affected ids.
    pub(in crate::store) fn execute_bulk_on_drafts(
        &mut self,
        statement: Statement<'_>,
        rows: &[Vec<BindValue<'_>>],
    ) -> StoreResult<Vec<DraftId>> {
        let rows: Vec<_> = rows.iter().map(Vec::as_slice).collect();
        Ok(match &mut *self.connection {
            _ if rows.is_empty() => Vec::new(),
            DbConnection::Sqlite(connection) => {
                let affected_rows = sqlite::execute(connection, statement, &rows)?;
                let ids = affected_rows.iter().filter_map(|row| row[0].value.as_text());
                ids.map(|id| id.to_owned().into()).collect()
            }
            DbConnection::Postgres(connection) => {
                postgres::ArrayQuery::new(statement, " RETURNING drafts.id", &rows)
                    .load(connection)?
            }
        })
    }
}
