//! Child processes that do not outlive the benchmark.

use std::{
    ffi::OsStr,
    fs::{self, File},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use tempfile::TempDir;

pub const LOG_FILE_NAME: &str = "output.log";
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(10);
pub(crate) const STARTUP_POLL_COUNT: usize = 1000;

/// A server process, which is killed on drop.
pub struct Process(Child);

pub fn find_free_port() -> anyhow::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// Flushes the writes of earlier runs to disk, then creates a directory in `TMPDIR`.
pub fn create_temp_directory() -> anyhow::Result<TempDir> {
    run_command(&mut Command::new("sync"))?;
    Ok(tempfile::Builder::new().prefix("draftfence-bench-").tempdir()?)
}

/// Runs `command` to completion, and returns its standard output. Fails on a non-zero exit status.
pub fn run_command(command: &mut Command) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
}

/// Builds a command whose process receives SIGKILL when the spawning thread exits. That covers a
/// benchmark that is ended by a signal, in which case no destructor runs.
pub fn build_child_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("setpriv");
    command.arg("--pdeathsig=KILL").arg(program);
    command
}

impl Process {
    /// Spawns `command`, and waits until `port` accepts connections. The process writes its output
    /// to [`LOG_FILE_NAME`] in `log_directory`.
    pub fn start(command: &mut Command, log_directory: &Path, port: u16) -> anyhow::Result<Self> {
        let log_path = log_directory.join(LOG_FILE_NAME);
        let log_file = File::create(&log_path)?;
        command.stdin(Stdio::null()).stdout(log_file.try_clone()?).stderr(log_file);
        let child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let mut process = Self(child);
        for _ in 0..STARTUP_POLL_COUNT {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return Ok(process);
            }
            if process.0.try_wait()?.is_some() {
                break;
            }
            thread::sleep(POLL_INTERVAL);
        }
        bail!("{command:?} did not listen on port {port}: {}", fs::read_to_string(log_path)?)
    }

    /// Resets the peak resident set size to the current one.
    pub fn reset_peak_memory(&self) -> anyhow::Result<()> {
        Ok(fs::write(format!("/proc/{}/clear_refs", self.0.id()), "5")?)
    }

    /// Returns the peak resident set size.
    pub fn read_peak_megabytes(&self) -> anyhow::Result<f64> {
        self.read_status_megabytes("VmHWM")
    }

    pub fn read_resident_megabytes(&self) -> anyhow::Result<f64> {
        self.read_status_megabytes("VmRSS")
    }

    fn read_status_megabytes(&self, field: &str) -> anyhow::Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .context("the server process has exited")?;
        let kibibytes: f64 = value.trim_end_matches("kB").trim().parse()?;
        Ok(kibibytes * 1024.0 / 1e6)
    }

    pub fn kill(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
