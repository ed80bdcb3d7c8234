//! Open transactions. Their queries are in `store::queries`.

use std::{
    ops::{Deref, DerefMut},
    time::Instant,
};

use chrono::{SubsecRound, TimeDelta};

use super::DbConnection;
use crate::domain::{Epoch, Event, GrantId, Time};

/// Reading a longer value takes more time than reconnecting does.
const RETAINED_BUFFER_BYTES_MAX: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Statements are interrupted at `deadline`.
    Read {
        deadline: Instant,
    },
    Write,
    /// No other write runs concurrently, on any instance.
    Exclusive,
}

/// The epoch and the database's time at the start of a transaction.
pub struct TransactionContext {
    pub epoch: Epoch,
    database_time: Time,
    started_at: Instant,
}

impl TransactionContext {
    pub fn new(epoch: Epoch, database_time: Time) -> Self {
        Self { epoch, database_time, started_at: Instant::now() }
    }
}

/// A transaction in the current epoch that has only read queries.
pub struct ReadTransaction<'a> {
    pub(in crate::store) connection: &'a mut DbConnection,
    context: TransactionContext,
    /// The connection has a large buffer or cache, to be released when the transaction ends.
    pub(in crate::store) has_large_buffer: bool,
}

impl<'a> ReadTransaction<'a> {
    pub(in crate::store) fn new(
        connection: &'a mut DbConnection,
        context: TransactionContext,
    ) -> Self {
        Self { connection, context, has_large_buffer: false }
    }

    pub fn epoch(&self) -> &Epoch {
        &self.context.epoch
    }

    /// The database's time. It advances during the transaction, so that a lease starts after any
    /// wait for a lock.
    pub fn now(&self) -> Time {
        let elapsed = TimeDelta::from_std(self.context.started_at.elapsed()).unwrap_or_default();
        (self.context.database_time + elapsed).trunc_subsecs(6)
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.connection, DbConnection::Postgres(_))
    }

    /// libpq keeps a buffer as large as the longest value that a connection has ever read.
    pub(in crate::store) fn track_buffer_size(&mut self, value: Option<&str>) {
        let is_large = value.is_some_and(|value| value.len() > RETAINED_BUFFER_BYTES_MAX);
        self.has_large_buffer |= is_large && self.is_postgres();
    }
}

/// A transaction that has the write queries too.
pub struct WriteTransaction<'a> {
    reads: ReadTransaction<'a>,
    /// Inserted just before the commit.
    pub(in crate::store) pending_events: Vec<PendingEvent>,
}

pub struct PendingEvent {
    pub event: Event,
    /// The JSON that a grant tried to write.
    pub rejected_content: Option<(GrantId, String)>,
}

impl<'a> WriteTransaction<'a> {
    pub(in crate::store) fn new(
        connection: &'a mut DbConnection,
        context: TransactionContext,
    ) -> Self {
        Self { reads: ReadTransaction::new(connection, context), pending_events: Vec::new() }
    }
}

impl<'a> Deref for WriteTransaction<'a> {
    type Target = ReadTransaction<'a>;

    fn deref(&self) -> &Self::Target {
        &self.reads
    }
}

impl DerefMut for WriteTransaction<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.reads
    }
}
