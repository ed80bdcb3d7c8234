//! Copies the write-ahead log into the database on a background thread, so that the writer
//! does not wait for it.
//!
//! The log can restart only once all of it is copied, which a busy writer never allows. So the
//! writer still makes that last checkpoint itself, but finds little left to do.
//!
//! SQLite counts the pages of a partial checkpoint as copied before they are synced. If that sync
//! fails, the kernel may drop them and report the error only once, and a later checkpoint would let
//! the log restart over their only copy. So a failed sync ends the process, with the log intact.

use std::{
    fs::File,
    io, process,
    sync::{
        Arc,
        mpsc::{self, Receiver, SyncSender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use diesel::{connection::SimpleConnection, prelude::*, sql_types::BigInt};
use parking_lot::Mutex;

use crate::store::backend::prepared::prepared;

/// The length of the log, in pages, at which the writer checkpoints.
pub const WAL_PAGES_MAX: i64 = 48_000;
/// The writer copies fewer than this in a millisecond or two.
const CHECKPOINT_PAGES_MIN: i64 = 500;
/// How long writes may be blocked for the log to restart, and the delay until the next attempt.
const RESTART_TIMEOUT_MS: u32 = 250;
const RESTART_INTERVAL: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The database file. A checkpoint holds this lock until its errors have been checked.
type DatabaseFile = Mutex<&'static File>;

pub struct Checkpointer {
    file: Arc<DatabaseFile>,
    commits: SyncSender<()>,
    thread: JoinHandle<()>,
}

impl Checkpointer {
    /// `file` is the database. It is never closed, since that would drop SQLite's locks on it.
    pub fn start(mut connection: SqliteConnection, file: &'static File) -> anyhow::Result<Self> {
        connection.batch_execute(&format!("PRAGMA busy_timeout = {RESTART_TIMEOUT_MS}"))?;
        let (commits, committed) = mpsc::sync_channel(1);
        let file = Arc::new(Mutex::new(file));
        let shared_file = file.clone();
        let thread = thread::Builder::new()
            .name("checkpointer".to_owned())
            .spawn(move || run(&mut connection, &shared_file, &committed))?;
        Ok(Self { file, commits, thread })
    }

    pub fn notify_commit(&self) {
        // If the channel is full, a notification is already pending.
        self.commits.try_send(()).ok();
    }

    /// Does nothing while the background thread is checkpointing; the next commit tries again.
    pub fn checkpoint_on_writer(&self, writer: &mut SqliteConnection) {
        if let Some(file) = self.file.try_lock() {
            run_checkpoint(writer, &file, "PRAGMA wal_checkpoint(PASSIVE)");
        }
    }

    /// Returns once every page that was copied so far is durable.
    pub fn stop(self) {
        drop(self.commits);
        drop(self.thread.join());
        exit_on_sync_error(self.file.lock().sync_data());
    }
}

fn run(connection: &mut SqliteConnection, file: &DatabaseFile, committed: &Receiver<()>) {
    while committed.recv().is_ok() {
        let delay = checkpoint_if_due(connection, file).unwrap_or(RESTART_INTERVAL);
        thread::sleep(delay);
    }
}

/// Copies when half of `WAL_PAGES_MAX` remains, then a quarter, and so on. Copying sooner would
/// write a much-changed page many times. Returns the delay before the next pass, or `None` after a
/// failure.
fn checkpoint_if_due(connection: &mut SqliteConnection, file: &DatabaseFile) -> Option<Duration> {
    let (logged, copied) = query_progress(connection, "PRAGMA wal_checkpoint(NOOP)").ok()?;
    // Reads that always overlap never let the log restart, so block new ones briefly.
    if logged >= 2 * WAL_PAGES_MAX {
        run_checkpoint(connection, &file.lock(), "PRAGMA wal_checkpoint(RESTART)");
        return Some(RESTART_INTERVAL);
    }
    if logged >= WAL_PAGES_MAX || logged - copied < CHECKPOINT_PAGES_MIN.max(WAL_PAGES_MAX - logged)
    {
        return Some(POLL_INTERVAL);
    }
    let file = file.lock();
    let now_copied = run_checkpoint(connection, &file, "PRAGMA wal_checkpoint(PASSIVE)")?;
    // SQLite syncs only after a whole checkpoint, which would leave all the waiting to the writer.
    exit_on_sync_error(file.sync_data());
    Some(if now_copied > copied { Duration::ZERO } else { POLL_INTERVAL })
}

/// Returns how many pages of the log have been copied, or `None` if the checkpoint failed.
fn run_checkpoint(
    connection: &mut SqliteConnection,
    file: &File,
    pragma: &'static str,
) -> Option<i64> {
    match query_progress(connection, pragma) {
        Ok((_, copied)) => Some(copied),
        Err(cause) => {
            log::error!("a checkpoint failed: {cause}");
            // SQLite copies this checkpoint's pages again, so a full disk loses nothing. The kernel
            // reports a write-back error once to each handle, so this tells whether earlier pages are safe.
            exit_on_sync_error(file.sync_all());
            None
        }
    }
}

/// Returns the number of pages in the log, and how many of them have been copied.
fn query_progress(
    connection: &mut SqliteConnection,
    pragma: &'static str,
) -> QueryResult<(i64, i64)> {
    let query = prepared::<(BigInt, BigInt, BigInt)>(pragma);
    let (_is_busy, logged, copied): (i64, i64, i64) = query.get_result(connection)?;
    Ok((logged, copied))
}

/// Exits without running destructors, since closing SQLite would checkpoint and delete the log.
fn exit_on_sync_error(result: io::Result<()>) {
    if let Err(cause) = result {
        log::error!(
            "cannot sync the SQLite database file: {cause}. Exiting without a checkpoint. Keep the \
             -wal file, which holds the committed writes; check the disk, then start draftfence again"
        );
        process::exit(1);
    }
}
