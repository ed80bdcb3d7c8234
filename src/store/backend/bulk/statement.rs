//! The SQL that both databases share. In it, `:name` is the row's bind value of that name.

use super::BindValue;

/// `on_conflict` is empty or a whole ON CONFLICT clause. `filter` is a WHERE condition.
#[derive(Clone, Copy)]
pub enum Statement<'a> {
    Insert { table: &'a str, on_conflict: &'a str },
    Update { table: &'a str, filter: &'a str },
    Delete { table: &'a str, filter: &'a str },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// One row's values are bound.
    Sqlite,
    /// All rows are in a table named `input`.
    Postgres,
}

impl<'a> Statement<'a> {
    pub fn insert_into(table: &'a str) -> Self {
        Self::Insert { table, on_conflict: "" }
    }

    pub(super) fn to_sql(self, dialect: Dialect, row: &[BindValue<'_>]) -> String {
        let columns: Vec<_> =
            row.iter().filter(|bind| bind.is_column).map(|bind| bind.name).collect();
        // Any failure rolls back the whole transaction. `OR FAIL` tells SQLite so, which then keeps
        // no statement journal.
        let (or_fail, from_input, using_input) = match dialect {
            Dialect::Sqlite => (" OR FAIL", "", ""),
            Dialect::Postgres => ("", " FROM input", " USING input"),
        };
        match self {
            Self::Insert { table, on_conflict } => {
                let (names, values) = (columns.join(", "), columns.join(", :"));
                let source = match dialect {
                    Dialect::Sqlite => format!("VALUES (:{values})"),
                    Dialect::Postgres => format!("SELECT :{values} FROM input"),
                };
                format!("INSERT{or_fail} INTO {table} ({names}) {source} {on_conflict}")
            }
            Self::Update { table, filter } => {
                let assignments: Vec<_> =
                    columns.iter().map(|name| format!("{name} = :{name}")).collect();
                let assignments = assignments.join(", ");
                format!("UPDATE{or_fail} {table} SET {assignments}{from_input} WHERE {filter}")
            }
            Self::Delete { table, filter } => {
                format!("DELETE FROM {table}{using_input} WHERE {filter}")
            }
        }
    }
}

/// Returns the text of `sql` up to the first `:name`, then each name with the text that follows it.
pub(super) fn split_placeholders(sql: &str) -> (&str, impl Iterator<Item = (&str, &str)>) {
    let mut parts = sql.split(':');
    let prefix = parts.next().unwrap_or_default();
    let placeholders = parts.map(|part| {
        let name_length = part.bytes().position(|byte| !byte.is_ascii_lowercase() && byte != b'_');
        part.split_at(name_length.unwrap_or(part.len()))
    });
    (prefix, placeholders)
}
