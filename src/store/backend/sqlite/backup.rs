//! A consistent copy of a SQLite store, taken while it serves.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{self, Path},
};

use anyhow::{Context, ensure};
use diesel::{RunQueryDsl, connection::SimpleConnection, sql_types::Text};

use super::{
    acquire_startup_lock, analyst_copy, append_suffix, open_connection, sync_parent_directory,
};
use crate::store::backend::Database;

/// The copy has no clean-shutdown marker, so serving it starts a new epoch. It appears whole or not at all.
pub fn backup(database: &Database, target: &Path, without_secrets: bool) -> anyhow::Result<()> {
    let source = database
        .path()
        .context("backup copies a SQLite store; for PostgreSQL use pg_basebackup or pg_dump")?;
    ensure!(source.is_file(), "there is no store at {}", source.display());
    ensure!(!target.exists(), "{} exists; a backup never overwrites a file", target.display());
    let target = path::absolute(target)?;
    let directory = target.parent().context("the backup needs a file name")?;
    // Readable by its owner only.
    let copy = tempfile::NamedTempFile::new_in(directory)
        .with_context(|| format!("cannot write in {}", directory.display()))?;

    move_foreign_wal_for_reader(&source.canonicalize()?)?;
    let mut connection = open_connection(&path::absolute(source)?)?;
    connection.batch_execute("PRAGMA busy_timeout = 10000")?;
    connection
        .batch_execute("SELECT 1 FROM epochs LIMIT 1")
        .with_context(|| format!("{} is not a draftfence store", source.display()))?;
    if without_secrets {
        analyst_copy::write(&path::absolute(source)?, copy.path())?;
    } else {
        diesel::sql_query("VACUUM INTO ?")
            .bind::<Text, _>(copy.path().to_str().context("the backup's path must be UTF-8")?)
            .execute(&mut connection)?;
    }
    copy.as_file().sync_all()?;
    copy.persist_noclobber(&target)?;
    Ok(sync_parent_directory(&target)?)
}

/// A backup that is copied over a crashed store finds that store's write-ahead log in place. SQLite
/// would apply the log to it, and so corrupt it, even on a connection that only reads.
fn has_foreign_wal(database: &Path) -> anyhow::Result<bool> {
    // The header's write version: 2 from a store's first use on, but 1 in a backup.
    const WRITE_VERSION_OFFSET: u64 = 18;
    let (log, mut version) = (append_suffix(database, "-wal"), [0]);
    if fs::metadata(&log).is_ok_and(|log| log.len() > 0) {
        File::open(database)?.read_at(&mut version, WRITE_VERSION_OFFSET)?;
    }
    Ok(version == [1])
}

/// Takes the startup lock only if there is a log to move, so that reading a backup creates no lock file.
pub(super) fn move_foreign_wal_for_reader(database: &Path) -> anyhow::Result<()> {
    if has_foreign_wal(database)? {
        let _startup_lock = acquire_startup_lock(database)?;
        move_foreign_wal(database)?;
    }
    Ok(())
}

/// Call this while holding the startup lock, and before the file has a connection.
pub(super) fn move_foreign_wal(database: &Path) -> anyhow::Result<()> {
    if has_foreign_wal(database)? {
        let moved_path = append_suffix(database, "-wal-replaced");
        fs::rename(append_suffix(database, "-wal"), &moved_path)?;
        sync_parent_directory(database)?;
        log::warn!(
            "moved the log of the store that this backup replaced to {}",
            moved_path.display()
        );
    }
    Ok(())
}
