//! A SQLite store's file: which process owns it, and how it is opened and closed.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use anyhow::{bail, ensure};
use diesel::{SqliteConnection, connection::SimpleConnection};
use parking_lot::Mutex;

use super::{
    CacheSize, READER_SETTINGS, WRITER_SETTINGS, acquire_startup_lock, append_suffix, backup,
    checkpointer::{Checkpointer, WAL_PAGES_MAX},
    open_connection, open_private_file, poll_for_locks, set_cache_size, shutdown_marker,
};
use crate::store::{
    StoreError, StoreResult,
    backend::{Access, DbConnection, LOCK_TIMEOUT, SchemaChange},
};

pub struct SqliteFile {
    /// This process owns the file, and found no valid clean-shutdown marker.
    pub had_unclean_shutdown: bool,
    path: PathBuf,
    inode: u64,
    access: Access,
    /// Held by a command from start to end, and by a server while it starts and stops, so that one
    /// process at a time handles the clean-shutdown marker.
    startup_lock: Mutex<Option<File>>,
    /// Held by the process that removed the marker and must write it again.
    owner_lock: Mutex<Option<File>>,
    /// The length of the write-ahead log after this process's latest commit.
    wal_page_count: Arc<AtomicU32>,
    checkpointer: Mutex<Option<Checkpointer>>,
}

impl SqliteFile {
    pub fn open(path: &Path, access: Access) -> anyhow::Result<Self> {
        if !path.exists() {
            ensure!(access.may_create(), "there is no store at {}", path.display());
            // SQLite gives its log files the same permissions.
            open_private_file(path)?;
        }
        let path = path.canonicalize()?;
        ensure!(path.is_file(), "{} is not a file", path.display());
        let (startup_lock, owner_lock) = if access == Access::Read {
            backup::move_foreign_wal_for_reader(&path)?;
            (None, None)
        } else {
            (Some(acquire_startup_lock(&path)?), try_acquire_owner_lock(&path, access)?)
        };
        let had_unclean_shutdown = owner_lock.is_some() && !shutdown_marker::is_valid(&path)?;
        if owner_lock.is_some() {
            backup::move_foreign_wal(&path)?;
        }
        Ok(Self {
            had_unclean_shutdown,
            inode: fs::metadata(&path)?.ino(),
            path,
            access,
            startup_lock: Mutex::new(startup_lock),
            owner_lock: Mutex::new(owner_lock),
            wal_page_count: Arc::default(),
            checkpointer: Mutex::default(),
        })
    }

    /// Removes the clean-shutdown marker. It runs after the schema check, so that a command that
    /// rejects the store does not end its epoch.
    pub fn prepare_to_write(&self, schema_change: SchemaChange) -> anyhow::Result<()> {
        if self.owner_lock.lock().is_some() {
            return shutdown_marker::remove(&self.path);
        }
        ensure!(
            schema_change != SchemaChange::Upgrade,
            "an older draftfence is serving {}. Stop it before migrating the store",
            self.path.display()
        );
        Ok(())
    }

    pub fn finish_opening(&self) -> anyhow::Result<()> {
        if self.access == Access::Serve {
            let file = Box::leak(Box::new(File::open(&self.path)?));
            *self.checkpointer.lock() = Some(Checkpointer::start(self.connect(true)?, file)?);
            self.startup_lock.lock().take();
        }
        Ok(())
    }

    pub fn connect(&self, is_writer: bool) -> anyhow::Result<SqliteConnection> {
        self.check_not_replaced()?;
        let mut connection = open_connection(&self.path)?;
        connection.set_busy_timeout(LOCK_TIMEOUT);
        // This replaces SQLite's automatic checkpoint, which discards its errors.
        let wal_page_count = self.wal_page_count.clone();
        connection.on_wal(move |_, _, page_count| wal_page_count.store(page_count, Relaxed));
        connection.batch_execute(if is_writer { WRITER_SETTINGS } else { READER_SETTINGS })?;
        if is_writer {
            set_cache_size(&mut connection, CacheSize::Default)?;
        }
        if is_writer && self.access != Access::Serve {
            poll_for_locks(&mut connection);
        }
        Ok(connection)
    }

    /// A write to a file that was replaced or removed would be acknowledged, and then lost.
    pub fn check_not_replaced(&self) -> StoreResult<()> {
        if fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            return Ok(());
        }
        let path = self.path.display();
        Err(StoreError::Unreachable(format!("{path} was replaced or removed; restart draftfence")))
    }

    /// Call it after each commit, with the connection that committed.
    pub fn checkpoint_if_due(&self, writer: &mut DbConnection) {
        let (Some(checkpointer), DbConnection::Sqlite(writer)) =
            (&*self.checkpointer.lock(), writer)
        else {
            return;
        };
        if i64::from(self.wal_page_count.load(Relaxed)) >= WAL_PAGES_MAX {
            checkpointer.checkpoint_on_writer(writer);
        }
        checkpointer.notify_commit();
    }

    /// Writes the clean-shutdown marker, if this process removed it. `disconnect` must empty the
    /// write-ahead log and close every connection.
    pub fn close(&self, disconnect: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
        if let Some(checkpointer) = self.checkpointer.lock().take() {
            checkpointer.stop();
        }
        let startup_lock = self.startup_lock.lock().take();
        let Some(owner_lock) = self.owner_lock.lock().take() else { return Ok(()) };
        let _startup_lock = startup_lock.map_or_else(|| acquire_startup_lock(&self.path), Ok)?;
        disconnect()?;
        let result = shutdown_marker::write(&self.path);
        drop(owner_lock);
        result
    }
}

/// Returns `None` if a server owns the file and `access` may run beside it.
fn try_acquire_owner_lock(database: &Path, access: Access) -> anyhow::Result<Option<File>> {
    let lock = open_private_file(&append_suffix(database, "-lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) if access != Access::Serve => Ok(None),
        Err(TryLockError::WouldBlock) => bail!(
            "another draftfence is serving {}. Stop it, or use PostgreSQL for several instances",
            database.display()
        ),
        Err(TryLockError::Error(cause)) => Err(cause.into()),
    }
}
