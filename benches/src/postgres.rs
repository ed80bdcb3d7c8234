//! A temporary PostgreSQL cluster with default settings.

use std::{fs, path::PathBuf, process::Command, thread};

use anyhow::{Context, bail};
use tempfile::TempDir;

use crate::process::{
    POLL_INTERVAL, Process, STARTUP_POLL_COUNT, create_temp_directory, find_free_port, run_command,
};

pub struct Cluster {
    pub url: String,
    _postmaster: Process,
    directory: TempDir,
}

/// Returns the path of a PostgreSQL program. Debian installs them outside `PATH`.
pub fn find_program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions.map(|version| version.path().join("bin").join(name)).max().unwrap_or(name.into())
}

impl Cluster {
    pub fn start() -> anyhow::Result<Self> {
        let directory = create_temp_directory()?;
        let port = find_free_port()?;
        if is_root() {
            run_command(Command::new("chown").arg("postgres").arg(directory.path()))?;
        }
        let mut initdb = build_cluster_command("initdb", &directory);
        run_command(initdb.args(["-U", "postgres", "-A", "trust", "-E", "UTF8"]))
            .context("the benchmark needs Debian's postgresql package")?;

        let mut postgres = build_cluster_command("postgres", &directory);
        postgres.args(["-p", &port.to_string()]);
        postgres.args(["-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories="]);
        let cluster = Self {
            url: format!("postgres://postgres@127.0.0.1:{port}/postgres"),
            _postmaster: Process::start(&mut postgres, directory.path(), port)?,
            directory,
        };
        cluster.wait_until_ready()?;
        Ok(cluster)
    }

    /// Returns the result rows of `statements`, with `|` between columns.
    pub fn run_sql(&self, statements: &str) -> anyhow::Result<String> {
        let mut psql = Command::new(find_program("psql"));
        run_command(psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", statements, &self.url]))
    }

    fn wait_until_ready(&self) -> anyhow::Result<()> {
        for _ in 0..STARTUP_POLL_COUNT {
            if self.run_sql("SELECT 1").is_ok() {
                return Ok(());
            }
            thread::sleep(POLL_INTERVAL);
        }
        bail!("PostgreSQL at {} did not accept a session", self.url)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let mut pg_ctl = build_cluster_command("pg_ctl", &self.directory);
        drop(run_command(pg_ctl.args(["-m", "immediate", "stop"])));
    }
}

/// Builds a command that runs `program` on the cluster in `directory`. If the benchmark is killed,
/// the program receives SIGQUIT, which is PostgreSQL's immediate shutdown.
fn build_cluster_command(program: &str, directory: &TempDir) -> Command {
    let mut command = Command::new("setpriv");
    command.arg("--pdeathsig=QUIT");
    // PostgreSQL does not run as root.
    if is_root() {
        command.args(["--reuid=postgres", "--regid=postgres", "--clear-groups"]);
    }
    command.arg(find_program(program)).args(["-D", "data"]).current_dir(directory);
    command
}

fn is_root() -> bool {
    run_command(Command::new("id").arg("-u")).is_ok_and(|user_id| user_id == "0")
}
