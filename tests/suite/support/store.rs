//! A store that belongs to one test, with direct SQL access.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Output},
    sync::Arc,
};

use diesel::{
    connection::{LoadConnection, SimpleConnection},
    dsl::sql,
    prelude::*,
    row::{Field, Row},
    sql_types::Text,
    sqlite::SqliteType,
};
use draftfence::{
    config::{Overrides, Settings},
    service::{Access, Service},
};
use serde_json::Value;
use tempfile::TempDir;

use super::{Server, cluster::Cluster};

/// Returns `TEST_DATABASE_URL`, unless it is unset or empty.
pub fn get_test_database_url() -> Option<String> {
    env::var("TEST_DATABASE_URL").ok().filter(|url| !url.is_empty())
}

pub struct TestStore {
    /// The value of `--database`.
    pub database: String,
    directory: TempDir,
    /// The PostgreSQL server URL and the name of the database to drop after the test.
    temporary_database: Option<(String, String)>,
    /// The server that [`Self::postgres`] started, if `TEST_DATABASE_URL` is not set.
    cluster: Option<Cluster>,
}

impl TestStore {
    /// Uses a SQLite file or, if `TEST_DATABASE_URL` is set, a new database on that server.
    pub fn new() -> Self {
        get_test_database_url().map_or_else(Self::sqlite, Self::create_database)
    }

    /// Creates a database on the server at `TEST_DATABASE_URL` or, without it, on a new cluster.
    /// Name a test that calls this `postgres_*` and mark it `#[ignore]`: see `test_selection.rs`.
    pub fn postgres() -> Self {
        if let Some(server_url) = get_test_database_url() {
            return Self::create_database(server_url);
        }
        let cluster = Cluster::start();
        let mut store = Self::create_database(cluster.url());
        store.cluster = Some(cluster);
        store
    }

    fn create_database(server_url: String) -> Self {
        let name = format!("draftfence_test_{}", uuid::Uuid::now_v7().simple());
        SqlConnection::connect(&server_url)
            .execute(&format!("CREATE DATABASE {name} TEMPLATE template0"))
            .unwrap();
        let mut url = reqwest::Url::parse(&server_url).unwrap();
        url.set_path(&name);
        let mut store = Self::from_database(url.as_str());
        store.temporary_database = Some((server_url, name));
        store
    }

    pub fn sqlite() -> Self {
        let mut store = Self::from_database("");
        store.database = store.path("store.db").to_str().unwrap().to_owned();
        store
    }

    /// Uses an existing `database`: a SQLite path or a PostgreSQL URL.
    pub fn from_database(database: &str) -> Self {
        Self {
            database: database.to_owned(),
            directory: TempDir::new().unwrap(),
            temporary_database: None,
            cluster: None,
        }
    }

    pub fn is_postgres(&self) -> bool {
        self.database.starts_with("postgres")
    }

    /// Returns the path of `name` in the test's temporary directory, where commands run.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn with_file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Writes the settings file that subsequent commands use.
    pub fn with_settings(self, toml: &str) -> Self {
        self.with_file("settings.toml", toml)
    }

    /// Builds a command for the binary with only `arguments`. `TEST_BINARY` selects another build.
    pub fn build_bare_command(&self, arguments: &[&str]) -> Command {
        let binary = env::var_os("TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_draftfence").into());
        let mut command = Command::new(binary);
        command.args(arguments).current_dir(self.directory.path()).env_remove("RUST_LOG");
        for (name, _) in env::vars().filter(|(name, _)| name.starts_with("DRAFTFENCE_")) {
            command.env_remove(name);
        }
        command
    }

    /// Builds a command for the binary with this store's database and settings file.
    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.build_bare_command(arguments);
        command.args(["--database", &self.database]);
        if self.path("settings.toml").exists() {
            command.args(["--config", "settings.toml"]);
        }
        command
    }

    /// Runs a command that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run_command(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.build_command(arguments).output().unwrap();
        assert!(status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// Runs a command that must fail, and returns its standard error.
    #[track_caller]
    pub fn run_failing_command(&self, arguments: &[&str]) -> String {
        let output = self.build_command(arguments).output().unwrap();
        assert!(!output.status.success(), "{arguments:?} succeeded");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn start_server(&self) -> Server {
        Server::start(self.build_command(&["serve", "--listen", "127.0.0.1:0"]))
    }

    /// Opens the service in this process, to test functions that the API does not expose.
    pub fn open_for_reading(&self) -> Arc<Service> {
        let overrides = Overrides { database: Some(self.database.clone()), ..Overrides::default() };
        draftfence::app::open_service(&Settings::load(overrides).unwrap(), Access::Read).unwrap()
    }

    pub fn connect_sql(&self) -> SqlConnection {
        SqlConnection::connect(&self.database)
    }
}

impl Drop for TestStore {
    fn drop(&mut self) {
        if let Some((server_url, name)) = &self.temporary_database {
            drop(
                SqlConnection::connect(server_url)
                    .execute(&format!("DROP DATABASE {name} WITH (FORCE)")),
            );
        }
    }
}

pub enum SqlConnection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl SqlConnection {
    pub fn connect(database: &str) -> Self {
        if database.starts_with("postgres") {
            return Self::Postgres(PgConnection::establish(database).unwrap());
        }
        let mut connection = SqliteConnection::establish(database).unwrap();
        connection.batch_execute("PRAGMA busy_timeout = 30000").unwrap();
        Self::Sqlite(connection)
    }

    pub fn execute(&mut self, statements: &str) -> QueryResult<()> {
        match self {
            Self::Sqlite(connection) => connection.batch_execute(statements),
            Self::Postgres(connection) => connection.batch_execute(statements),
        }
    }

    /// Returns each row of `query` as a JSON object.
    #[track_caller]
    pub fn query_rows(&mut self, query: &str) -> Vec<Value> {
        match self {
            Self::Postgres(connection) => {
                let query = format!(
                    "SELECT CAST(row_to_json(result.*) AS text) FROM ({query}\n) AS result"
                );
                let rows: Vec<String> = sql::<Text>(&query).load(connection).unwrap();
                rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect()
            }
            Self::Sqlite(connection) => {
                let rows = LoadConnection::load(connection, diesel::sql_query(query)).unwrap();
                rows.map(|row| convert_sqlite_row(&row.unwrap())).collect()
            }
        }
    }

    /// Returns the row count of `SELECT * FROM {from_clause}`.
    #[track_caller]
    pub fn count_rows(&mut self, from_clause: &str) -> u64 {
        let rows = self.query_rows(&format!("SELECT count(*) AS row_count FROM {from_clause}"));
        rows[0]["row_count"].as_u64().unwrap()
    }
}

fn convert_sqlite_row<'a>(row: &impl Row<'a, diesel::sqlite::Sqlite>) -> Value {
    let read_field = |index: usize| {
        let field = row.get(index).unwrap();
        let value = field.value().map_or(Value::Null, |mut value| match value.value_type() {
            Some(SqliteType::Long) => value.read_long().into(),
            Some(SqliteType::Double) => value.read_double().into(),
            _ => String::from_utf8_lossy(value.read_blob()).into(),
        });
        (field.field_name().unwrap().to_owned(), value)
    };
    Value::Object((0..row.field_count()).map(read_field).collect())
}
