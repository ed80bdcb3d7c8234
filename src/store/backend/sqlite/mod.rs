//! SQLite connections and their settings.

mod analyst_copy;
mod backup;
mod checkpointer;
mod file;
mod shutdown_marker;

use std::{
    fs::File,
    num::NonZero,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use diesel::{
    connection::SimpleConnection,
    prelude::*,
    sqlite::{BusyDecision, ProgressDecision},
};

pub use self::{backup::backup, file::SqliteFile};
use super::LOCK_TIMEOUT;

/// `synchronous = NORMAL`, the usual advice, can lose an acknowledged grant in a power failure.
/// A save logs three or four whole pages, so pages are small.
const WRITER_SETTINGS: &str = "
    PRAGMA page_size = 2048;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 134217728;";
const READER_SETTINGS: &str = "PRAGMA query_only = ON;";
const LOCK_POLL_INTERVAL: Duration = Duration::from_micros(200);
/// In instructions of SQLite's virtual machine.
const DEADLINE_CHECK_INTERVAL: NonZero<u32> = NonZero::new(10_000).unwrap();

/// The size of the writer's page cache, in KiB.
#[derive(Clone, Copy)]
pub enum CacheSize {
    /// Small, since most commits iterate over the whole cache.
    Default = 4_000,
    /// For a large order's SKUs. A dirty page that is evicted is logged, read back and logged again.
    Large = 32_000,
}

pub fn set_cache_size(connection: &mut SqliteConnection, size: CacheSize) -> QueryResult<()> {
    connection.batch_execute(&format!("PRAGMA cache_size = -{}", size as u32))
}

/// Makes statements fail after `deadline`, until the progress handler is removed.
pub fn interrupt_at(connection: &mut SqliteConnection, deadline: Instant) {
    connection.on_progress(DEADLINE_CHECK_INTERVAL, move || {
        if Instant::now() < deadline {
            ProgressDecision::Continue
        } else {
            ProgressDecision::Interrupt
        }
    });
}

pub fn truncate_wal(connection: &mut SqliteConnection) -> QueryResult<()> {
    connection.batch_execute("PRAGMA wal_checkpoint(TRUNCATE)")
}

/// A busy server retakes the write lock almost at once. SQLite's own busy handler polls only ten
/// times per second, so a command such as `key revoke` would fail under high load.
fn poll_for_locks(connection: &mut SqliteConnection) {
    let mut waiting_since = Instant::now();
    connection.on_busy(move |retry_count| {
        if retry_count == 0 {
            waiting_since = Instant::now();
        }
        thread::sleep(LOCK_POLL_INTERVAL);
        if waiting_since.elapsed() < LOCK_TIMEOUT {
            BusyDecision::Retry
        } else {
            BusyDecision::GiveUp
        }
    });
}

fn open_connection(path: &Path) -> anyhow::Result<SqliteConnection> {
    Ok(SqliteConnection::establish(path.to_str().context("the store's path must be UTF-8")?)?)
}

/// The lock is on a separate file, since closing any handle of the database drops SQLite's locks.
fn acquire_startup_lock(database: &Path) -> anyhow::Result<File> {
    let lock = open_private_file(&append_suffix(database, "-gate"))?;
    lock.lock()?;
    Ok(lock)
}

/// Creates the file if it is missing, readable only by its owner.
fn open_private_file(path: &Path) -> anyhow::Result<File> {
    let file = File::options().create(true).append(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot create {}", path.display()))
}

fn append_suffix(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Makes the creation or removal of the file at an absolute `path` durable.
fn sync_parent_directory(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), |directory| File::open(directory)?.sync_all())
}
