//! The servers under test, and the faults injected into them. Network faults are in `traffic`.

use std::{fs, process::Command, thread, time::Duration};

use rand::{RngExt, rngs::StdRng};

use crate::{
    history::{Fault, now},
    support::{
        Server, TestStore,
        cluster::{Cluster, capture_stdout, find_free_port},
        issuer::Issuer,
        wait_until,
    },
    traffic::Traffic,
};

/// The number of operations between a backup and its restore.
const OPERATIONS_TO_LOSE: u64 = 200;
/// Writes past this offset of any file fail with EFBIG, which both databases treat as a full disk.
const FILE_SIZE_LIMIT_OPTION: &str = "--fsize=1024:";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// `kill -9` of an instance.
    Kill,
    /// SIGSTOP, then SIGCONT.
    Freeze,
    ManualEpoch,
    Restore,
    FullDisk,
    DatabaseRestart,
    DatabaseCrash,
    /// The primary crashes, and a lagging standby is promoted.
    Failover,
}

impl Database {
    pub fn list_fault_kinds(self) -> Vec<FaultKind> {
        use FaultKind::*;
        let mut kinds = vec![Kill, Freeze, ManualEpoch, Restore, FullDisk];
        if self == Self::Postgres {
            kinds.extend([DatabaseRestart, DatabaseCrash, Failover]);
        }
        kinds
    }
}

/// One instance on SQLite, or two instances on a dedicated PostgreSQL cluster.
pub struct System {
    pub instances: Vec<Server>,
    pub store: TestStore,
    primary: Option<Cluster>,
    /// The port of the next standby. The instances' database URL lists both ports.
    standby_port: u16,
}

impl System {
    pub fn start(database: Database) -> Self {
        let primary = (database == Database::Postgres).then(Cluster::start);
        let standby_port = find_free_port();
        let store =
            Issuer::configure_store(primary.as_ref().map_or_else(TestStore::sqlite, |primary| {
                let hosts = format!("127.0.0.1:{},127.0.0.1:{standby_port}", primary.port);
                TestStore::from_database(&format!("postgres://postgres@{hosts}/postgres"))
            }));
        let instance_count = if primary.is_some() { 2 } else { 1 };
        let instances = (0..instance_count).map(|_| start_instance(&store)).collect();
        Self { instances, store, primary, standby_port }
    }

    /// Injects a fault of `kind`, and returns once every instance is ready again.
    pub fn inject_fault(&mut self, kind: FaultKind, traffic: &Traffic, rng: &mut StdRng) -> Fault {
        let instance_index = rng.random_range(0..self.instances.len());
        let is_sqlite = self.primary.is_none();
        let copied_at = now();
        let backup = self.create_backup(kind);
        let loses_writes = matches!(kind, FaultKind::Restore | FaultKind::Failover);
        if loses_writes {
            traffic.wait_for_responses(OPERATIONS_TO_LOSE);
        }

        let started_at = now();
        let instance = &mut self.instances[instance_index];
        match (kind, &self.primary) {
            (FaultKind::Kill, _) => {
                instance.kill();
                instance.restart();
            }
            (FaultKind::Freeze, _) => {
                // Longer than the lease TTL and, on PostgreSQL, often longer than the transaction
                // timeout.
                let max_pause_ms = if is_sqlite { 2000 } else { 5000 };
                instance.send_signal("STOP");
                thread::sleep(Duration::from_millis(rng.random_range(1000..max_pause_ms)));
                instance.send_signal("CONT");
            }
            (FaultKind::ManualEpoch, _) => drop(self.store.run_command(&["epoch", "new"])),
            (FaultKind::Restore, None) => {
                instance.kill();
                fs::rename(self.store.path("backup.db"), self.store.path("store.db")).unwrap();
                instance.restart();
            }
            (FaultKind::FullDisk, None) => {
                let process = format!("--pid={}", instance.process_id());
                capture_stdout(Command::new("prlimit").args([&process, FILE_SIZE_LIMIT_OPTION]));
                wait_until_failing(instance);
                capture_stdout(Command::new("prlimit").args([&process, "--fsize=unlimited:"]));
            }
            (FaultKind::FullDisk, Some(primary)) => {
                for process in primary.list_process_ids() {
                    // A process may have exited since it was listed.
                    primary
                        .build_command("prlimit")
                        .args(["--pid", &process, FILE_SIZE_LIMIT_OPTION])
                        .output()
                        .unwrap();
                }
                // PostgreSQL shuts down when it cannot write its WAL, and restarts without the
                // limit.
                wait_until_failing(instance);
                primary.crash();
                primary.restart();
            }
            (FaultKind::DatabaseRestart, Some(primary)) => {
                primary.stop();
                primary.restart();
            }
            (FaultKind::DatabaseCrash, Some(primary)) => {
                primary.crash();
                primary.restart();
            }
            (FaultKind::Restore, Some(primary)) => {
                primary.crash();
                self.primary.insert(backup.unwrap()).restart();
            }
            (FaultKind::Failover, Some(primary)) => {
                primary.crash();
                self.standby_port = primary.port;
                self.primary.insert(backup.unwrap()).promote();
            }
            (_, None) => unreachable!("SQLite has no {kind:?}"),
        }
        self.wait_until_ready();

        let ends_epoch = match kind {
            FaultKind::Freeze => false,
            FaultKind::Kill => is_sqlite,
            FaultKind::FullDisk => !is_sqlite,
            _ => true,
        };
        Fault {
            kind,
            started_at,
            ended_at: now(),
            ends_epoch,
            copied_at: loses_writes.then_some(copied_at),
        }
    }

    /// Creates the backup or standby that `kind` needs. On SQLite, writes `backup.db` and returns
    /// `None`.
    fn create_backup(&self, kind: FaultKind) -> Option<Cluster> {
        match (kind, &self.primary) {
            (FaultKind::Restore, None) => drop(self.store.run_command(&["backup", "backup.db"])),
            (FaultKind::Restore, Some(primary)) => {
                return Some(primary.create_base_backup(primary.port, &[]));
            }
            (FaultKind::Failover, Some(primary)) => {
                return Some(primary.start_lagging_standby(self.standby_port));
            }
            _ => {}
        }
        None
    }

    fn wait_until_ready(&self) {
        // `/readyz` caches its result for this long.
        thread::sleep(Duration::from_millis(250));
        self.instances.iter().for_each(Server::wait_until_ready);
    }
}

/// Starts a server on a fixed port, which it reuses after a restart.
fn start_instance(store: &TestStore) -> Server {
    let mut serve =
        store.build_command(&["serve", "--listen", &format!("127.0.0.1:{}", find_free_port())]);
    serve.env("DRAFTFENCE_LOG", "warn");
    Server::start(serve)
}

fn wait_until_failing(instance: &Server) {
    let client = instance.create_client("");
    wait_until("writes fail", || (client.get("/readyz").status == 503).then_some(()));
}
