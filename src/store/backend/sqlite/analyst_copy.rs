//! A copy of the public tables and views alone. No secret is ever written to it, so none can
//! remain in a free page.

use std::path::Path;

use diesel::{RunQueryDsl, connection::SimpleConnection, sql_types::Text};

use super::open_connection;
use crate::store::backend::{migrations::ANALYST_COPY, prepared::prepared};

/// The same as `config/analyst-role.sql` grants.
const PUBLIC_TABLES: [&str; 11] = [
    "audit_events",
    "rejected_contents",
    "drafts",
    "draft_revisions",
    "draft_skus",
    "epochs",
    "deliveries",
    "delivery_attempts",
    "takeovers",
    "rejections",
    "draft_timeline",
];

/// `copy` must be an empty file.
pub fn write(source: &Path, copy: &Path) -> anyhow::Result<()> {
    let mut connection = open_connection(copy)?;
    // The caller syncs the file, or removes it.
    connection.batch_execute(
        "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF",
    )?;
    diesel::sql_query("ATTACH ? AS store")
        .bind::<Text, _>(source.to_string_lossy())
        .execute(&mut connection)?;
    connection.batch_execute("BEGIN")?;
    // In the order of creation, so each table comes before what is built on it.
    let definitions: Vec<(String, String, String)> = prepared::<(Text, Text, Text)>(
        "SELECT type, tbl_name, sql FROM store.sqlite_schema WHERE sql IS NOT NULL ORDER BY rowid",
    )
    .load(&mut connection)?;
    for (kind, table, definition) in definitions {
        if PUBLIC_TABLES.contains(&table.as_str()) {
            connection.batch_execute(&definition)?;
            if kind == "table" {
                connection.batch_execute(&format!(
                    "INSERT INTO main.{table} SELECT * FROM store.{table}"
                ))?;
            }
        }
    }
    Ok(connection.batch_execute(&format!(
        "CREATE TABLE main.__diesel_schema_migrations AS SELECT '{ANALYST_COPY}' AS version; COMMIT"
    ))?)
}
