//! Connections, migrations, and what differs between SQLite and PostgreSQL.

/// Runs one diesel expression on whichever database `$db_connection` is connected to.
macro_rules! with_connection {
    ($db_connection:expr, |$connection:ident| $query:expr) => {
        match &mut *$db_connection {
            $crate::store::backend::DbConnection::Sqlite($connection) => $query,
            $crate::store::backend::DbConnection::Postgres($connection) => $query,
        }
    };
}

pub mod bulk;
mod database;
mod locks;
mod migrations;
mod pool;
mod postgres;
pub mod prepared;
mod sqlite;
mod transaction;
pub mod types;

use std::{sync::Arc, time::Duration};

use diesel::{PgConnection, SqliteConnection};

pub use self::{
    database::Database,
    migrations::{SchemaChange, check_version, find_version_mismatch},
    pool::{Connection, PooledConnection},
    sqlite::backup,
    transaction::{Mode, PendingEvent, ReadTransaction, TransactionContext, WriteTransaction},
};
use self::{pool::Pool, sqlite::SqliteFile};
use super::StoreResult;

/// The number of concurrent reads. One is reserved for authentication.
pub const READER_COUNT: usize = 9;
/// The number of concurrent writes on PostgreSQL. SQLite has one writer.
const POSTGRES_WRITER_COUNT: usize = 3;
/// The longest wait for a lock. It is within `DATABASE_TIMEOUT`.
const LOCK_TIMEOUT: Duration = Duration::from_millis(3500);

pub enum DbConnection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

/// What a process opens the store for. Every mode but `Serve` may run beside a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Creates or upgrades the store. Only one process may serve a SQLite store.
    Serve,
    /// Creates or upgrades the store.
    Migrate,
    /// Writes to the store, and creates it if there is none.
    Create,
    /// Writes to an existing store.
    Write,
    /// Changes nothing, and does not start an epoch that is due.
    Read,
}

impl Access {
    fn may_upgrade(self) -> bool {
        matches!(self, Self::Serve | Self::Migrate)
    }

    fn may_create(self) -> bool {
        self.may_upgrade() || self == Self::Create
    }
}

pub struct Backend {
    pub access: Access,
    pub schema_change: SchemaChange,
    pub writer_count: usize,
    /// `None` on PostgreSQL.
    pub sqlite_file: Option<Arc<SqliteFile>>,
    writers: Pool,
    readers: Pool,
}

impl Backend {
    /// Connects, and creates or migrates the store as `access` allows.
    pub fn open(database: &Database, access: Access) -> anyhow::Result<Self> {
        let sqlite_file = match database.path() {
            Some(path) => Some(Arc::new(SqliteFile::open(path, access)?)),
            None => None,
        };
        let writer_count = if sqlite_file.is_some() { 1 } else { POSTGRES_WRITER_COUNT };
        let create_pool =
            |is_writer, size| Pool::new(database, sqlite_file.clone(), is_writer, size);
        let writers = create_pool(access != Access::Read, writer_count)?;
        let readers = create_pool(false, READER_COUNT)?;

        let mut connection = writers.connect_unpooled()?;
        let schema_change = migrations::plan_change(&mut connection.inner, access)?;
        if let Some(file) = &sqlite_file {
            file.prepare_to_write(schema_change)?;
        }
        if schema_change != SchemaChange::Unchanged {
            migrations::migrate(&mut connection)?;
        }
        Ok(Self { access, schema_change, writer_count, sqlite_file, writers, readers })
    }

    pub fn begin(&self, mode: Mode) -> StoreResult<PooledConnection> {
        match mode {
            Mode::Read { .. } => self.readers.begin(mode),
            Mode::Write | Mode::Exclusive => self.writers.begin(mode),
        }
    }

    pub fn close_idle_connections(&self) {
        self.writers.close_idle_connections();
        self.readers.close_idle_connections();
    }

    pub fn truncate_wal_and_disconnect(&self) -> StoreResult<()> {
        if let DbConnection::Sqlite(connection) = &mut self.writers.get()?.inner {
            sqlite::truncate_wal(connection)?;
        }
        self.close_idle_connections();
        Ok(())
    }
}
