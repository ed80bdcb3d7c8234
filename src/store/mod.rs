//! All SQL. The executor and the service call its queries.
//!
//! - `fence` is the conditional UPDATE, with the safety argument.
//! - `transactions` begins, checks and commits transactions.
//! - `epoch` detects a break in the store's history, on each database.
//! - `queries` has the methods of [`ReadTransaction`] and [`WriteTransaction`], by table.
//! - `stored_json` has the versioned formats of JSON columns.
//! - `backend` has connections, migrations and what differs between SQLite and PostgreSQL.

#[macro_use]
mod backend;
mod epoch;
mod error;
mod fence;
mod queries;
mod schema;
mod stored_json;
mod transactions;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Semaphore;

pub use self::{
    backend::{Access, Database, ReadTransaction, SchemaChange, WriteTransaction, backup},
    error::{StoreError, StoreResult},
    queries::*,
    stored_json::{Stored, StoredJson},
};
use self::{
    backend::{Backend, READER_COUNT},
    epoch::EpochMonitor,
};
use crate::{
    domain::{EpochCause, Error, Result},
    metrics::Metrics,
};

/// A request that has waited this long for the database gets `unavailable`.
pub const DATABASE_TIMEOUT: Duration = Duration::from_secs(4);
pub const TIMEOUT_CAUSE: &str = "The database did not respond in time";

pub struct Store {
    backend: Backend,
    epoch_monitor: EpochMonitor,
    metrics: Arc<Metrics>,
    /// These two divide the pool of read connections.
    shared_readers: Arc<Semaphore>,
    priority_reader: Arc<Semaphore>,
}

/// A closure that runs in a read transaction, on another thread.
pub trait ReadTask<T>: FnOnce(&mut ReadTransaction<'_>) -> StoreResult<T> + Send + 'static {}
impl<T, F: FnOnce(&mut ReadTransaction<'_>) -> StoreResult<T> + Send + 'static> ReadTask<T> for F {}

/// A closure that runs in a write transaction, on another thread.
pub trait WriteTask<T>:
    FnOnce(&mut WriteTransaction<'_>) -> StoreResult<T> + Send + 'static
{
}
impl<T, F: FnOnce(&mut WriteTransaction<'_>) -> StoreResult<T> + Send + 'static> WriteTask<T>
    for F
{
}

impl Store {
    /// Creates or migrates the store as `access` allows, and starts a new epoch if one is due.
    pub fn open(
        database: &Database,
        access: Access,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let store = Self {
            backend: Backend::open(database, access)?,
            epoch_monitor: EpochMonitor::new(access),
            metrics,
            shared_readers: Arc::new(Semaphore::new(READER_COUNT - 1)),
            priority_reader: Arc::new(Semaphore::new(1)),
        };
        let sqlite_file = store.backend.sqlite_file.as_deref();
        if sqlite_file.is_some_and(|file| file.had_unclean_shutdown) {
            store.start_epoch(Some(EpochCause::Unsealed))?;
        }
        if access != Access::Read {
            store.write(|_| Ok(()))?;
        }
        sqlite_file.map_or(Ok(()), |file| file.finish_opening())?;
        Ok(store)
    }

    pub fn schema_change(&self) -> SchemaChange {
        self.backend.schema_change
    }

    /// The number of write transactions that can be open at once.
    pub fn writer_count(&self) -> usize {
        self.backend.writer_count
    }

    /// Runs `query` on one snapshot. Keep it short, and read large results page by page: a long
    /// snapshot stops SQLite from reusing its write-ahead log.
    pub async fn read<T: Send + 'static>(self: &Arc<Self>, query: impl ReadTask<T>) -> Result<T> {
        self.read_with_permit(async { Ok(()) }, query).await
    }

    /// Holds `permit` until `query` ends. The wait for it counts toward `DATABASE_TIMEOUT`.
    pub async fn read_with_permit<T: Send + 'static>(
        self: &Arc<Self>,
        permit: impl Future<Output = Result<impl Send + 'static>>,
        query: impl ReadTask<T>,
    ) -> Result<T> {
        self.spawn_read(&self.shared_readers, permit, query).await
    }

    /// For authentication, which every request needs, so that slow reads cannot delay it.
    pub async fn read_with_priority<T: Send + 'static>(
        self: &Arc<Self>,
        query: impl ReadTask<T>,
    ) -> Result<T> {
        self.spawn_read(&self.priority_reader, async { Ok(()) }, query).await
    }

    async fn spawn_read<T: Send + 'static>(
        self: &Arc<Self>,
        readers: &Arc<Semaphore>,
        permit: impl Future<Output = Result<impl Send + 'static>>,
        query: impl ReadTask<T>,
    ) -> Result<T> {
        let (store, deadline) = (self.clone(), Instant::now() + DATABASE_TIMEOUT);
        with_timeout(async {
            let permits = (permit.await?, readers.clone().acquire_owned().await);
            let task = tokio::task::spawn_blocking(move || {
                let _permits = permits;
                store.read_blocking(deadline, query)
            });
            Ok(task.await.map_err(Error::internal)??)
        })
        .await
    }

    /// Marks a SQLite store as cleanly shut down, so that its epoch continues at the next start.
    pub fn close(&self) -> anyhow::Result<()> {
        let Some(file) = &self.backend.sqlite_file else { return Ok(()) };
        file.close(|| {
            // Detects a restore since the last transaction, which the marker must not cover.
            self.write(|_| Ok(()))?;
            Ok(self.backend.truncate_wal_and_disconnect()?)
        })
    }
}

/// Applies `DATABASE_TIMEOUT` to an `operation` that changes nothing.
pub async fn with_timeout<T>(operation: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(DATABASE_TIMEOUT, operation).await;
    result.unwrap_or_else(|_| Err(Error::unavailable(TIMEOUT_CAUSE)))
}
