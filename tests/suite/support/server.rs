//! A `draftfence serve` process.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, RwLock},
};

use tempfile::NamedTempFile;

use super::{Client, signals};

pub struct Server {
    /// The admin API key printed at start-up, if the store had no API keys.
    pub initial_admin_key: Option<String>,
    /// Shared with this server's clients, so that they use the new port after a restart.
    url: Arc<RwLock<String>>,
    command: Command,
    process: Child,
    log: NamedTempFile,
}

impl Server {
    /// Spawns `command`, and returns once the server is listening.
    pub fn start(mut command: Command) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log.as_file().try_clone().unwrap());
        let process = command.spawn().unwrap();
        let mut server =
            Self { initial_admin_key: None, url: Arc::default(), command, process, log };
        server.wait_until_listening();
        server
    }

    /// Starts the process again after [`Self::stop`] or [`Self::kill`].
    pub fn restart(&mut self) {
        self.process = self.command.spawn().unwrap();
        self.wait_until_listening();
    }

    fn wait_until_listening(&mut self) {
        self.initial_admin_key = None;
        for line in
            BufReader::new(self.process.stdout.as_mut().unwrap()).lines().map(Result::unwrap)
        {
            if line.starts_with("df_") {
                self.initial_admin_key = Some(line);
            } else if let Some(url) = line.strip_prefix("Listening on ") {
                return url.clone_into(&mut self.url.write().unwrap());
            }
        }
        panic!("the server did not start: {}", self.read_log());
    }

    pub fn url(&self) -> String {
        self.url.read().unwrap().clone()
    }

    /// Returns `host:port`.
    pub fn address(&self) -> String {
        self.url().split_once("://").unwrap().1.to_owned()
    }

    /// Creates a client with the API key `key`, or an unauthenticated client if `key` is empty.
    pub fn create_client(&self, key: &str) -> Client {
        Client::new(self.url.clone(), key)
    }

    /// Returns the value of `series`, a metric name with its labels, from `/metrics`.
    #[track_caller]
    pub fn read_metric(&self, series: &str) -> u64 {
        let metrics = self.create_client("").get("/metrics").text();
        let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("{series} is not in {metrics}")).parse().unwrap()
    }

    pub fn read_log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    /// Returns the resident memory that is not file-backed (`RssAnon`).
    pub fn measure_anonymous_kib(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process_id())).unwrap();
        let kib = status.split_once("RssAnon:").unwrap().1.split_whitespace().next();
        kib.unwrap().parse().unwrap()
    }

    pub fn wait_until_ready(&self) {
        let client = self.create_client("");
        super::wait_until("the server is ready", || {
            (client.get("/readyz").status == 200).then_some(())
        });
    }

    /// Sends a signal such as `STOP`.
    pub fn send_signal(&self, name: &str) {
        assert!(signals::send(Command::new("sh"), name, &[self.process_id()]));
    }

    /// Sends SIGTERM, and asserts that the process exits successfully.
    pub fn stop(&mut self) {
        self.send_signal("TERM");
        assert!(self.process.wait().unwrap().success(), "{}", self.read_log());
    }

    /// Waits for the process to exit without sending a signal.
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        super::wait_until("the server exits", || self.process.try_wait().unwrap())
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.read_log();
            let last_lines: Vec<_> = log.lines().rev().take(20).collect();
            for line in last_lines.iter().rev() {
                eprintln!("server: {line}");
            }
        }
    }
}
