//! Connects to PostgreSQL, directly or through a pooler.

use std::ffi::{CStr, CString};

use anyhow::{anyhow, ensure};
use diesel::{
    connection::{CacheSize, SimpleConnection},
    prelude::*,
    sql_types::{Integer, Text},
};

use super::settings;
use crate::store::backend::prepared::prepared;

const VERSION_MIN: i32 = 150_000;

/// So that a lost server is noticed in seconds, and a standby is skipped.
const URL_DEFAULTS: [(&str, &str); 6] = [
    ("fallback_application_name", "draftfence"),
    ("connect_timeout", "3"),
    ("keepalives_idle", "5"),
    ("keepalives_interval", "2"),
    ("tcp_user_timeout", "10000"),
    ("target_session_attrs", "read-write"),
];

/// Also returns the settings that each transaction must apply. They are empty without a pooler.
pub fn connect(url: &str, is_writer: bool) -> anyhow::Result<(PgConnection, String)> {
    let url = add_default_parameters(url);
    let mut connection = PgConnection::establish(&url)?;
    if is_direct(&CString::new(url)?)? {
        connection.batch_execute(&settings::format_statement(is_writer, false))?;
        return Ok((connection, String::new()));
    }
    // diesel numbers its statements from 1 on every connection, so on a server connection that
    // a pooler shares, one client would run another's statement.
    connection.set_prepared_statement_cache_size(CacheSize::Disabled);
    Ok((connection, settings::format_statement(is_writer, true)))
}

fn add_default_parameters(url: &str) -> String {
    let mut url = url.to_owned();
    for (name, value) in URL_DEFAULTS {
        if !url.contains(&format!("{name}=")) {
            let separator = if url.contains('?') { '&' } else { '?' };
            url = format!("{}{separator}{name}={value}", url.trim_end_matches('&'));
        }
    }
    url
}

/// Opens a probe connection to `url`. A pooler reports a process id of its own at startup, which
/// differs from the server's `pg_backend_pid()`.
#[expect(unsafe_code, reason = "diesel does not expose the process id of the startup message")]
fn is_direct(url: &CStr) -> anyhow::Result<bool> {
    // SAFETY: libpq's functions accept a null or failed connection and a null result. Each text is
    // read before its owner is freed, and the result and the connection are each freed once.
    unsafe {
        let connection = pq_sys::PQconnectdb(url.as_ptr());
        let result = pq_sys::PQexec(connection, c"SELECT pg_backend_pid()".as_ptr());
        let reported_pid = pq_sys::PQbackendPID(connection).to_string();
        let is_direct = if pq_sys::PQntuples(result) == 1 {
            Ok(CStr::from_ptr(pq_sys::PQgetvalue(result, 0, 0)).to_bytes()
                == reported_pid.as_bytes())
        } else {
            let cause = CStr::from_ptr(pq_sys::PQerrorMessage(connection)).to_string_lossy();
            Err(anyhow!("the probe for a connection pooler failed: {cause}"))
        };
        pq_sys::PQclear(result);
        pq_sys::PQfinish(connection);
        is_direct
    }
}

/// Rejects a server on which the guarantees could not hold.
pub fn check_server(connection: &mut PgConnection) -> anyhow::Result<()> {
    let (version, encoding, fsync): (i32, String, String) = prepared::<(Integer, Text, Text)>(
        "SELECT CAST(current_setting('server_version_num') AS integer),
                current_setting('server_encoding'), current_setting('fsync')",
    )
    .get_result(connection)?;
    ensure!(
        version >= VERSION_MIN,
        "PostgreSQL 15 or later is needed; this is {}",
        version / 10_000
    );
    ensure!(
        ["UTF8", "SQL_ASCII"].contains(&encoding.as_str()),
        "the database's encoding is {encoding}; create it with ENCODING 'UTF8'"
    );
    if fsync != "on" {
        log::warn!(
            "PostgreSQL runs with fsync off, so a power failure can lose acknowledged writes"
        );
    }
    Ok(())
}
