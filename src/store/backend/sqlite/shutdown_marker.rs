//! The clean-shutdown marker: a file beside a stopped store that identifies the database file which
//! was closed cleanly. Startup removes it, so a crash leaves none.
//!
//! Each of its lines is a fingerprint that no copy, move or restore preserves, so one match is enough.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    time::UNIX_EPOCH,
};

use anyhow::Context;

use super::{append_suffix, open_private_file, sync_parent_directory};

/// Users' backup scripts know this name.
const SUFFIX: &str = "-seal";

pub fn is_valid(database: &Path) -> anyhow::Result<bool> {
    let marker = match fs::read(append_suffix(database, SUFFIX)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
        marker => String::from_utf8_lossy_owned(marker?),
    };
    let fingerprints = compute_fingerprints(database)?;
    let has_match = marker.lines().any(|line| fingerprints.iter().any(|current| current == line));
    Ok(has_match && is_wal_empty(database)?)
}

pub fn remove(database: &Path) -> anyhow::Result<()> {
    let path = append_suffix(database, SUFFIX);
    if path.exists() {
        // Truncation also invalidates a hard link to the marker, which would keep its creation time.
        File::create(&path)?.sync_all()?;
        fs::remove_file(&path)?;
        sync_parent_directory(&path)?;
    }
    Ok(())
}

pub fn write(database: &Path) -> anyhow::Result<()> {
    if !is_wal_empty(database)? {
        log::warn!("another program is reading the store, so the next start begins a new epoch");
        return Ok(());
    }
    let path = append_suffix(database, SUFFIX);
    let mut file = open_private_file(&path)?;
    writeln!(file, "{}", compute_fingerprints(database)?.join("\n"))?;
    file.sync_all()?;
    Ok(sync_parent_directory(&path)?)
}

fn is_wal_empty(database: &Path) -> anyhow::Result<bool> {
    match fs::metadata(append_suffix(database, "-wal")) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(true),
        wal => Ok(wal?.len() == 0),
    }
}

/// The marker file must exist.
///
/// The first fingerprint has the database's change time, which `chown` and `chmod` also update.
/// The second survives those two. In it, the database's modification time detects a write, the
/// directory's detects files that were moved back, and the marker's creation time detects a copy of
/// the marker. It is left out on a file system that has no creation times.
fn compute_fingerprints(database: &Path) -> anyhow::Result<Vec<String>> {
    let file = fs::metadata(database)?;
    let directory = fs::metadata(database.parent().context("the store has no directory")?)?;
    let marker = fs::metadata(append_suffix(database, SUFFIX))?;

    let identity = format!("inode {} bytes {}", file.ino(), file.len());
    let mut fingerprints =
        vec![format!("{identity} changed {}.{:09}", file.ctime(), file.ctime_nsec())];
    if let Some(created) = marker.created().ok().filter(|created| *created > UNIX_EPOCH) {
        let [file_modified, directory_modified, marker_created] =
            [file.modified()?, directory.modified()?, created]
                .map(|time| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos());
        fingerprints.push(format!(
            "{identity} modified {file_modified} directory {directory_modified} marker {marker_created}"
        ));
    }
    Ok(fingerprints)
}
