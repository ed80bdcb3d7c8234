//! The settings that this program's sessions need, whatever the server's own.

use diesel::{PgConnection, QueryResult, connection::SimpleConnection};

use crate::store::backend::LOCK_TIMEOUT;

const READER: &[(&str, &str)] = &[
    ("idle_in_transaction_session_timeout", "'30s'"),
    ("jit", "'off'"),
    // A reader's best plan depends on its filters' values.
    ("plan_cache_mode", "'force_custom_plan'"),
];

const WRITER: &[(&str, &str)] = &[
    (
        "synchronous_commit",
        "CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END",
    ),
    // A frozen instance loses its transaction, and so its locks.
    ("idle_in_transaction_session_timeout", "'3s'"),
    ("jit", "'off'"),
    // A writer only finds rows by key. A plan made while a table was small must not scan it.
    ("plan_cache_mode", "'force_generic_plan'"),
    ("enable_seqscan", "'off'"),
    ("enable_bitmapscan", "'off'"),
    ("enable_hashjoin", "'off'"),
    ("enable_mergejoin", "'off'"),
];

/// The statement that applies them, to the session or only to the current transaction.
pub fn format_statement(is_writer: bool, is_local: bool) -> String {
    let lock_timeout = format!("'{}'", LOCK_TIMEOUT.as_millis());
    let settings = if is_writer { WRITER } else { READER }.iter().copied();
    let assignments: Vec<_> = settings
        .chain([("lock_timeout", lock_timeout.as_str())])
        .map(|(name, value)| format!("set_config('{name}', {value}, {is_local})"))
        .collect();
    format!("SELECT {};", assignments.join(", "))
}

/// Turns the scan and join methods that a writer disables back on, for the current transaction.
/// A migration reads whole tables.
pub fn allow_table_scans(connection: &mut PgConnection) -> QueryResult<()> {
    let names = WRITER.iter().map(|(name, _)| name).filter(|name| name.starts_with("enable_"));
    connection
        .batch_execute(&names.map(|name| format!("SET LOCAL {name} = on;")).collect::<String>())
}
