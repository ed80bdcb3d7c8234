//! A draftfence server with default settings, on an empty store.

use std::{
    cell::RefCell,
    fmt, fs,
    ops::Range,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::Context;
use futures_util::future::try_join_all;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    http::{Connection, generate_idempotency_key, get_string},
    load::{CONNECTION_COUNT, LINE_COUNT, LoadStats, StopCondition, run_load},
    order_content::{generate_order, write_order},
    postgres::Cluster,
    process::{Process, build_child_command, create_temp_directory, find_free_port, run_command},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

impl Database {
    pub const ALL: [Self; 2] = [Self::Sqlite, Self::Postgres];

    /// The value that selects this database in `--only`.
    pub fn option_value(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
        }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
        })
    }
}

/// Builds draftfence with the release profile, and returns the path of its binary.
pub fn build_release_binary() -> anyhow::Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--message-format=json-render-diagnostics"]);
    cargo.current_dir(crate::WORKSPACE_ROOT).stderr(Stdio::inherit());
    // Cargo's environment variables for this package would make build scripts run again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST") {
            cargo.env_remove(name);
        }
    }
    run_command(&mut cargo)?
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .next_back()
        .context("cargo build reported no executable")
}

pub struct Server {
    pub process: Process,
    pub port: u16,
    pub agent_api_key: String,
    binary: PathBuf,
    /// The value of `--database`: a SQLite path or a PostgreSQL URL.
    database_location: String,
    pub cluster: Option<Cluster>,
    pub directory: TempDir,
}

/// A draft whose lease belongs to [`Server::agent_api_key`].
#[derive(Clone, Debug, Default)]
pub struct LeasedDraft {
    /// Determines the draft's supplier and SKUs.
    pub seed: usize,
    pub id: String,
    pub path: String,
    pub token: String,
    pub generation: i64,
}

#[derive(Clone, Copy)]
pub struct SaveOptions {
    pub connection_count: usize,
    pub line_count: usize,
    pub has_idempotency_key: bool,
    pub expected_status: u16,
}

impl SaveOptions {
    pub const DEFAULT: Self = Self {
        connection_count: CONNECTION_COUNT,
        line_count: LINE_COUNT,
        has_idempotency_key: false,
        expected_status: 200,
    };
}

impl Server {
    pub fn start(binary: &Path, database: Database) -> anyhow::Result<Self> {
        let cluster = (database == Database::Postgres).then(Cluster::start).transpose()?;
        let directory = create_temp_directory()?;
        let port = find_free_port()?;
        let database_location = match &cluster {
            Some(cluster) => cluster.url.clone(),
            None => directory.path().join("store.db").to_string_lossy().into_owned(),
        };
        let mut server = Self {
            process: spawn_server(binary, &database_location, directory.path(), port)?,
            port,
            agent_api_key: String::new(),
            binary: binary.to_owned(),
            database_location,
            cluster,
            directory,
        };
        server.agent_api_key = server.create_api_key("agent")?;
        Ok(server)
    }

    /// Sends SIGKILL, then starts a new process on the same store and port.
    pub fn kill_and_restart(&mut self) -> anyhow::Result<()> {
        self.process.kill();
        self.process =
            spawn_server(&self.binary, &self.database_location, self.directory.path(), self.port)?;
        Ok(())
    }

    /// Runs a `draftfence` subcommand on this server's store, and returns its standard output.
    pub fn run_subcommand(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let mut command = Command::new(&self.binary);
        run_command(command.args(arguments).args(["--database", &self.database_location]))
    }

    pub fn create_api_key(&self, role: &str) -> anyhow::Result<String> {
        self.create_named_api_key(&format!("bench-{role}"), role)
    }

    pub fn create_named_api_key(&self, name: &str, role: &str) -> anyhow::Result<String> {
        self.run_subcommand(&[
            "key",
            "create",
            "--name",
            name,
            "--role",
            role,
            "--merchant",
            "acme",
        ])
    }

    pub async fn open_connections(
        &self,
        api_key: &str,
        connection_count: usize,
    ) -> anyhow::Result<Vec<Connection>> {
        try_join_all((0..connection_count).map(|_| Connection::open(self.port, api_key))).await
    }

    /// Creates one draft of `line_count` lines for each seed, with a lease of 24 hours.
    pub async fn create_leased_drafts(
        &self,
        seeds: Range<usize>,
        line_count: usize,
    ) -> anyhow::Result<Vec<LeasedDraft>> {
        // Larger orders use fewer connections, to stay within the API key's memory quota.
        let connection_count =
            (CONNECTION_COUNT * LINE_COUNT / line_count).clamp(1, CONNECTION_COUNT);
        let mut connections = self.open_connections(&self.agent_api_key, connection_count).await?;
        let drafts = RefCell::new(Vec::new());
        run_load(&mut connections, StopCondition::Count(seeds.len()), async |connection, index| {
            let seed = seeds.start + index;
            let content = generate_order(seed, line_count);
            let body = format!(r#"{{"lease":{{"ttl_seconds":86400}},"content":{content}}}"#);
            let created = connection.send_json("POST", "/v1/drafts", &[], &body, 201).await?;
            let id = get_string(&created["id"])?;
            let token = get_string(&created["token"])?;
            let path = format!("/v1/drafts/{id}");
            drafts.borrow_mut().push(LeasedDraft { seed, id, path, token, generation: 1 });
            Ok(())
        })
        .await?;
        Ok(drafts.into_inner())
    }

    /// Saves new quantities to randomly selected `drafts` until `stop_condition` is met.
    pub async fn run_saves(
        &self,
        drafts: &[LeasedDraft],
        options: SaveOptions,
        stop_condition: StopCondition,
    ) -> anyhow::Result<LoadStats> {
        let mut connections =
            self.open_connections(&self.agent_api_key, options.connection_count).await?;
        run_load(&mut connections, stop_condition, async |connection, _| {
            let draft = &drafts[fastrand::usize(..drafts.len())];
            write_order(&mut connection.request_body, draft.seed, options.line_count);
            let idempotency_key = options.has_idempotency_key.then(generate_idempotency_key);
            let mut headers = vec![("Fencing-Token", &*draft.token)];
            headers.extend(idempotency_key.as_deref().map(|value| ("Idempotency-Key", value)));
            connection.send("PUT", &draft.path, &headers, options.expected_status).await?;
            Ok(())
        })
        .await
    }

    /// Returns the size of the tables and their indexes, without the write-ahead log.
    pub fn get_store_size_bytes(&self) -> anyhow::Result<u64> {
        match &self.cluster {
            Some(cluster) => {
                Ok(cluster.run_sql("SELECT pg_database_size(current_database())")?.parse()?)
            }
            None => Ok(fs::metadata(&self.database_location)?.len()),
        }
    }
}

fn spawn_server(
    binary: &Path,
    database_location: &str,
    log_directory: &Path,
    port: u16,
) -> anyhow::Result<Process> {
    let address = format!("127.0.0.1:{port}");
    let mut command = build_child_command(binary);
    command.args(["serve", "--listen", &address, "--database", database_location]);
    let process = Process::start(&mut command, log_directory, port)?;
    // The server listens before it opens the store, and responds only afterwards.
    run_command(Command::new(binary).args(["health", "--listen", &address]))?;
    Ok(process)
}
