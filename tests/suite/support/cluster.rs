//! A PostgreSQL server or PgBouncer that belongs to one test, which may stop or crash it.

use std::{
    fs,
    io::Write,
    net::{TcpListener, TcpStream},
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use tempfile::TempDir;

use super::{SqlConnection, TestStore, signals, wait_until};

/// The user and group ids to run as, if the tests run as root: PostgreSQL and PgBouncer reject
/// root.
static UNPRIVILEGED_IDS: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let read_id =
        |arguments: &[&str]| capture_stdout(Command::new("id").args(arguments)).parse().unwrap();
    (read_id(&["-u"]) == 0).then(|| (read_id(&["-u", "nobody"]), read_id(&["-g", "nobody"])))
});

/// Returns a port below the ephemeral range, so that it stays free while its server is stopped.
pub fn find_free_port() -> u16 {
    static NEXT_OFFSET: LazyLock<AtomicU32> =
        LazyLock::new(|| rand::random_range(0..12_000).into());
    let next_port =
        || u16::try_from(20_000 + NEXT_OFFSET.fetch_add(1, Ordering::Relaxed) % 12_000).unwrap();
    std::iter::repeat_with(next_port)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// Runs a command that must succeed, and returns its standard output, trimmed.
#[track_caller]
pub fn capture_stdout(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// A server process on a loopback port. It is killed on drop.
pub struct Daemon(Child);

impl Daemon {
    pub fn start(command: &mut Command, port: u16) -> Self {
        let mut daemon = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the server listens", || {
            assert_eq!(daemon.0.try_wait().unwrap(), None, "{command:?} exited");
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

pub struct Cluster {
    pub port: u16,
    directory: TempDir,
}

impl Cluster {
    /// Starts a new server with `trust` authentication for the user `postgres`.
    pub fn start() -> Self {
        let cluster = Self::initialize();
        cluster.restart();
        cluster
    }

    /// Creates the data directory without starting the server.
    pub fn initialize() -> Self {
        let cluster = Self::with_empty_directory(find_free_port());
        let options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"];
        capture_stdout(cluster.build_command("initdb").args(options));
        cluster.append_settings(
            "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nshared_buffers = 64MB\n\
             wal_keep_size = 256MB",
        );
        cluster
    }

    fn with_empty_directory(port: u16) -> Self {
        let directory = TempDir::new().unwrap();
        set_owner_and_mode(directory.path(), 0o700);
        Self { port, directory }
    }

    /// Creates a stopped copy with `pg_basebackup`, which will listen on `port`.
    pub fn create_base_backup(&self, port: u16, options: &[&str]) -> Self {
        let copy = Self::with_empty_directory(port);
        let mut command = copy.build_command("pg_basebackup");
        command.args(["-d", &self.url(), "-D", ".", "--checkpoint=fast", "--no-sync"]);
        capture_stdout(command.arg("--no-manifest").args(options));
        copy
    }

    /// Starts a standby that has every commit up to now, and then stops its replication.
    pub fn start_lagging_standby(&self, port: u16) -> Self {
        let standby = self.create_base_backup(port, &["--write-recovery-conf"]);
        standby.restart();
        let mut sql = standby.connect_sql();
        sql.execute("ALTER SYSTEM SET primary_conninfo = ''").unwrap();
        sql.execute("SELECT pg_reload_conf()").unwrap();
        wait_until("replication stops", || {
            (sql.count_rows("pg_stat_wal_receiver") == 0).then_some(())
        });
        standby
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn create_store(&self) -> TestStore {
        TestStore::from_database(&self.url())
    }

    pub fn connect_sql(&self) -> SqlConnection {
        SqlConnection::connect(&self.url())
    }

    /// Appends `lines` to `postgresql.conf`. They take effect at the next start.
    pub fn append_settings(&self, lines: &str) {
        let mut file = fs::File::options().append(true).open(self.path("postgresql.conf")).unwrap();
        writeln!(file, "{lines}").unwrap();
    }

    /// Writes a file in the data directory, readable only by the server's user.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
        set_owner_and_mode(&self.path(name), 0o600);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn restart(&self) {
        let options = format!("-p {}", self.port);
        let is_started = self.run_pg_ctl(&["start", "-l", "server.log", "-o", &options]);
        assert!(is_started, "{}", fs::read_to_string(self.path("server.log")).unwrap_or_default());
    }

    pub fn stop(&self) {
        assert!(self.run_pg_ctl(&["stop", "-m", "fast"]));
    }

    /// Stops the server, if it is running, without a checkpoint. The next start runs crash
    /// recovery.
    pub fn crash(&self) {
        self.run_pg_ctl(&["stop", "-m", "immediate"]);
    }

    pub fn promote(&self) {
        assert!(self.run_pg_ctl(&["promote"]));
    }

    /// Returns the process id of the postmaster, followed by those of its children.
    pub fn list_process_ids(&self) -> Vec<String> {
        let pid_file = fs::read_to_string(self.path("postmaster.pid")).unwrap();
        let postmaster_id = pid_file.lines().next().unwrap().to_owned();
        let children = self
            .connect_sql()
            .query_rows("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()");
        let child_ids = children.iter().map(|row| row["pid"].to_string());
        std::iter::once(postmaster_id).chain(child_ids).collect()
    }

    /// Sends a signal such as `STOP` to `process_ids`, ignoring processes that have exited.
    pub fn send_signal(&self, name: &str, process_ids: &[String]) {
        signals::send(self.build_command("sh"), name, process_ids);
    }

    /// Starts a PgBouncer in transaction mode for this server, and returns it with its URL.
    pub fn start_pgbouncer(&self) -> (Daemon, String) {
        let port = find_free_port();
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n\
             server_round_robin = 1\nserver_login_retry = 1\n",
            self.port
        );
        self.write_file("pgbouncer.ini", settings);
        let daemon = Daemon::start(self.build_command("pgbouncer").arg("pgbouncer.ini"), port);
        (daemon, format!("postgres://postgres@127.0.0.1:{port}/postgres"))
    }

    /// Builds a command such as `pg_dump` that runs in the data directory, as its owner.
    pub fn build_command(&self, name: &str) -> Command {
        // Debian does not put server programs on a user's PATH.
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
        let newest_directory = versions.map(|version| version.unwrap().path().join("bin")).max();
        let directories = newest_directory.into_iter().chain(["/usr/sbin".into()]);
        let program_path =
            directories.map(|directory| directory.join(name)).find(|path| path.exists());
        let mut command = Command::new(program_path.unwrap_or_else(|| name.into()));
        command.current_dir(self.directory.path()).env("PGDATA", self.directory.path());
        command.env("HOME", self.directory.path());
        if let Some((user, group)) = *UNPRIVILEGED_IDS {
            command.uid(user).gid(group);
        }
        command
    }

    fn run_pg_ctl(&self, arguments: &[&str]) -> bool {
        let mut command = self.build_command("pg_ctl");
        command.args(arguments).args(["--wait", "--timeout=180"]).output().unwrap().status.success()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash();
    }
}

fn set_owner_and_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    if let Some((user, group)) = *UNPRIVILEGED_IDS {
        chown(path, Some(user), Some(group)).unwrap();
    }
}
