//! Pooled connections, and BEGIN, COMMIT and ROLLBACK on them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use diesel::{
    QueryResult,
    connection::{AnsiTransactionManager, TransactionManager},
};

use super::{
    Database, DbConnection, Mode, locks, postgres,
    sqlite::{self, CacheSize, SqliteFile},
};
use crate::store::{StoreError, StoreResult};

/// Well within `DATABASE_TIMEOUT`, so that a request during an outage is known to have no effect.
const CHECKOUT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Connection {
    pub inner: DbConnection,
    /// SQL for the start of each transaction. See [`postgres::connect`].
    transaction_settings: String,
    /// True from BEGIN until a successful COMMIT or ROLLBACK. The pool closes such a connection.
    is_in_transaction: bool,
    is_discarded: bool,
}

impl Connection {
    pub fn begin(&mut self, mode: Mode) -> QueryResult<()> {
        let sql = match (&self.inner, mode) {
            (DbConnection::Sqlite(_), Mode::Read { .. }) => "BEGIN",
            (DbConnection::Sqlite(_), _) => "BEGIN IMMEDIATE",
            (DbConnection::Postgres(_), _) => &self.format_postgres_begin(mode),
        };
        self.is_in_transaction = true;
        with_connection!(&mut self.inner, |connection| {
            AnsiTransactionManager::begin_transaction_sql(connection, sql)
        })?;
        if let (DbConnection::Sqlite(connection), Mode::Read { deadline }) = (&mut self.inner, mode)
        {
            sqlite::interrupt_at(connection, deadline);
        }
        Ok(())
    }

    fn format_postgres_begin(&self, mode: Mode) -> String {
        let settings = &self.transaction_settings;
        let Mode::Read { deadline } = mode else {
            let lock = locks::format_epoch_lock(mode == Mode::Exclusive);
            return format!("BEGIN ISOLATION LEVEL READ COMMITTED;{settings}{lock}");
        };
        // A timeout of 0 would mean no timeout.
        let timeout_ms = (deadline - Instant::now()).as_millis().max(1);
        format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;{settings}\
             SET LOCAL statement_timeout = {timeout_ms}"
        )
    }

    pub fn commit(&mut self) -> QueryResult<()> {
        with_connection!(&mut self.inner, |connection| {
            AnsiTransactionManager::commit_transaction(connection)
        })?;
        self.is_in_transaction = false;
        Ok(())
    }

    pub fn roll_back(&mut self) {
        if let DbConnection::Sqlite(connection) = &mut self.inner {
            connection.remove_progress_handler();
        }
        let result = with_connection!(&mut self.inner, |connection| {
            AnsiTransactionManager::rollback_transaction(connection)
        });
        self.is_in_transaction = result.is_err();
    }

    /// Makes the pool close this connection when it is returned.
    pub fn discard(&mut self) {
        self.is_discarded = true;
    }

    /// Frees the cache or buffer that large rows have grown.
    pub fn release_memory(&mut self) {
        self.is_discarded |= match &mut self.inner {
            DbConnection::Sqlite(connection) => {
                sqlite::set_cache_size(connection, CacheSize::Default).is_err()
            }
            // libpq frees its buffer only when the connection is closed.
            DbConnection::Postgres(_) => true,
        };
    }
}

#[derive(Clone)]
pub struct Manager {
    database: Database,
    sqlite_file: Option<Arc<SqliteFile>>,
    is_writer: bool,
}

impl Manager {
    fn open_connection(&self) -> anyhow::Result<Connection> {
        let (inner, transaction_settings) = match &self.database {
            Database::Postgres(url) => {
                let (connection, settings) = postgres::connect(url, self.is_writer)?;
                (DbConnection::Postgres(connection), settings)
            }
            Database::Sqlite(_) => {
                let file = self.sqlite_file.as_ref().context("the SQLite file is not open")?;
                (DbConnection::Sqlite(file.connect(self.is_writer)?), String::new())
            }
        };
        Ok(Connection {
            inner,
            transaction_settings,
            is_in_transaction: false,
            is_discarded: false,
        })
    }
}

impl r2d2::ManageConnection for Manager {
    type Connection = Connection;
    type Error = StoreError;

    fn connect(&self) -> StoreResult<Connection> {
        self.open_connection().map_err(|cause| {
            let one_line = format!("{cause:#}").split_whitespace().collect::<Vec<_>>().join(" ");
            StoreError::Unreachable(self.database.redact_password(&one_line))
        })
    }

    fn is_valid(&self, _: &mut Connection) -> StoreResult<()> {
        Ok(())
    }

    fn has_broken(&self, connection: &mut Connection) -> bool {
        connection.is_in_transaction || connection.is_discarded
    }
}

pub type PooledConnection = r2d2::PooledConnection<Manager>;

pub struct Pool {
    pool: r2d2::Pool<Manager>,
    manager: Manager,
}

impl Pool {
    pub fn new(
        database: &Database,
        sqlite_file: Option<Arc<SqliteFile>>,
        is_writer: bool,
        size: usize,
    ) -> anyhow::Result<Self> {
        let manager = Manager { database: database.clone(), sqlite_file, is_writer };
        let pool = r2d2::Pool::builder()
            .max_size(size.try_into()?)
            .min_idle(Some(0))
            .max_lifetime(None)
            .connection_timeout(CHECKOUT_TIMEOUT)
            // BEGIN detects a dead connection without the cost of a ping.
            .test_on_check_out(false)
            .error_handler(Box::new(r2d2::NopErrorHandler))
            .build_unchecked(manager.clone());
        Ok(Self { pool, manager })
    }

    /// Unlike the pool, this does not retry, so that startup fails at once and with the cause.
    pub fn connect_unpooled(&self) -> anyhow::Result<Connection> {
        r2d2::ManageConnection::connect(&self.manager)
            .with_context(|| format!("cannot open {}", self.manager.database))
    }

    pub fn get(&self) -> StoreResult<PooledConnection> {
        self.pool.get().map_err(|cause| StoreError::Unreachable(cause.to_string()))
    }

    pub fn close_idle_connections(&self) {
        while let Some(mut connection) = self.pool.try_get() {
            connection.discard();
        }
    }

    /// After PostgreSQL restarts, every idle connection fails once, so this tries each of them.
    pub fn begin(&self, mode: Mode) -> StoreResult<PooledConnection> {
        let mut remaining_attempts = self.pool.max_size();
        loop {
            let mut connection = self.get()?;
            let started_at = Instant::now();
            let Err(cause) = connection.begin(mode) else { return Ok(connection) };
            // A slow failure is a lock timeout, not a dead connection.
            if remaining_attempts == 0 || started_at.elapsed() >= CHECKOUT_TIMEOUT {
                return Err(StoreError::Unreachable(cause.to_string()));
            }
            remaining_attempts -= 1;
        }
    }
}
