//! A cgroup in which the kernel limits the server's memory, including sockets and the page cache.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use tempfile::TempDir;

/// Joins the cgroup before `exec`, because allocated memory stays charged to the previous cgroup.
const LAUNCHER_SCRIPT: &str = r#"#!/bin/sh
directory=$(dirname "$0")
echo $$ > "$directory/cgroup/cgroup.procs" && exec "$directory/draftfence" "$@"
"#;

pub struct Cgroup {
    path: PathBuf,
    launcher_directory: TempDir,
}

impl Cgroup {
    /// `parent` is a cgroup v2 directory whose children have the memory controller.
    pub fn create(parent: &Path, limit_megabytes: f64) -> anyhow::Result<Self> {
        let path = parent.join(format!("draftfence-soak-{}", std::process::id()));
        fs::create_dir(&path).with_context(|| format!("cannot create {}", path.display()))?;
        let cgroup = Self { path, launcher_directory: TempDir::new()? };
        for (file_name, bytes) in [("memory.max", limit_megabytes * 1e6), ("memory.swap.max", 0.0)]
        {
            let file = cgroup.path.join(file_name);
            ensure!(file.exists(), "cgroups in {} have no {file_name}", parent.display());
            fs::write(file, format!("{bytes:.0}"))?;
        }
        Ok(cgroup)
    }

    /// Writes a script that runs `binary` in this cgroup, and returns its path.
    pub fn write_launcher(&self, binary: &Path) -> anyhow::Result<PathBuf> {
        let directory = self.launcher_directory.path();
        symlink(binary.canonicalize()?, directory.join("draftfence"))?;
        symlink(self.path.canonicalize()?, directory.join("cgroup"))?;
        let launcher = directory.join("launcher");
        fs::write(&launcher, LAUNCHER_SCRIPT)?;
        fs::set_permissions(&launcher, fs::Permissions::from_mode(0o700))?;
        Ok(launcher)
    }

    /// Returns the charged memory without the page cache.
    pub fn read_unreclaimable_megabytes(&self) -> anyhow::Result<f64> {
        let mut bytes = 0;
        for counter in ["anon", "kernel", "sock"] {
            bytes += self.read_counter("memory.stat", counter)?;
        }
        Ok(bytes as f64 / 1e6)
    }

    /// Returns how often usage reached the limit, which forces the kernel to reclaim memory.
    pub fn read_limit_event_count(&self) -> anyhow::Result<u64> {
        self.read_counter("memory.events", "max")
    }

    pub fn read_oom_kill_count(&self) -> anyhow::Result<u64> {
        self.read_counter("memory.events", "oom_kill")
    }

    fn read_counter(&self, file_name: &str, counter: &str) -> anyhow::Result<u64> {
        let text = fs::read_to_string(self.path.join(file_name))?;
        let value = text.lines().find_map(|line| line.strip_prefix(counter)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("{file_name} has no {counter}"))?.parse()?)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        drop(fs::remove_dir(&self.path));
    }
}
