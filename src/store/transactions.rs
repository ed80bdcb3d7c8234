//! Begins and commits transactions. Each one first checks the schema version and the epoch.
//! These methods block.

use std::time::Instant;

use super::{
    Access, ReadTransaction, Store, StoreError, StoreResult, WriteTransaction,
    backend::{Connection, Mode, PooledConnection, TransactionContext, find_version_mismatch},
    epoch,
    error::is_transient,
};
use crate::domain::{Epoch, EpochCause};

impl Store {
    /// The database interrupts a statement that is still running at `deadline`.
    pub(super) fn read_blocking<T>(
        &self,
        deadline: Instant,
        query: impl FnOnce(&mut ReadTransaction<'_>) -> StoreResult<T>,
    ) -> StoreResult<T> {
        let (mut connection, context) = self.begin(Mode::Read { deadline })?;
        let mut transaction = ReadTransaction::new(&mut connection.inner, context);
        let result = query(&mut transaction);
        if transaction.has_large_buffer {
            connection.release_memory();
        }
        connection.roll_back();
        result
    }

    /// Commits what `task` does, or rolls it back if it fails. It runs on a committer thread.
    pub fn write<T>(
        &self,
        task: impl FnOnce(&mut WriteTransaction<'_>) -> StoreResult<T>,
    ) -> StoreResult<T> {
        let (mut connection, context) = self.begin(Mode::Write)?;
        self.run_and_commit(&mut connection, context, task)
    }

    /// Without a `cause`, starts an epoch only if one is still due, since another instance may have
    /// been first. Returns the current epoch.
    pub fn start_epoch(&self, cause: Option<EpochCause>) -> StoreResult<Epoch> {
        let mut connection = self.backend.begin(Mode::Exclusive)?;
        let cause = match (self.check_store(&mut connection), cause) {
            (Err(StoreError::EpochDue(EpochCause::First)), _) => EpochCause::First,
            (Ok(_) | Err(StoreError::EpochDue(_)), Some(cause))
            | (Err(StoreError::EpochDue(cause)), None) => cause,
            (current, _) => {
                connection.roll_back();
                return current.map(|context| context.epoch);
            }
        };
        let context = self.epoch_monitor.insert_next(&mut connection.inner, cause)?;
        let epoch = context.epoch.clone();
        let api_key_names = self.run_and_commit(&mut connection, context, |transaction| {
            let event = cause.to_event(epoch.id.clone(), transaction.now());
            transaction.append_event(event);
            transaction.make_leased_drafts_claimable()?;
            transaction.list_active_api_key_names()
        })?;
        if cause != EpochCause::First {
            log::warn!(
                "started epoch {} because {}; every earlier token is now rejected. A restore can \
                 bring back a revoked API key, so check the active API keys: {api_key_names:?}",
                epoch.id,
                cause.describe()
            );
        }
        Ok(epoch)
    }

    /// Starts an epoch first if one is due. Reads do so too, so that no client sees a lease that a
    /// restore has ended.
    fn begin(&self, mode: Mode) -> StoreResult<(PooledConnection, TransactionContext)> {
        let try_begin = || {
            let mut connection = self.backend.begin(mode)?;
            let context =
                self.check_store(&mut connection).inspect_err(|_| connection.roll_back())?;
            Ok((connection, context))
        };
        match try_begin() {
            Err(StoreError::EpochDue(_)) => self.start_epoch(None).and_then(|_| try_begin()),
            result => result,
        }
    }

    /// The first statement of each transaction.
    fn check_store(&self, connection: &mut Connection) -> StoreResult<TransactionContext> {
        if self.backend.access == Access::Read {
            return epoch::load_unchecked(&mut connection.inner);
        }
        if let Some(file) = &self.backend.sqlite_file {
            file.check_not_replaced()?;
        }
        match self.epoch_monitor.check(&mut connection.inner) {
            Err(StoreError::ReadOnly) => {
                // New connections choose the host that accepts writes.
                connection.discard();
                self.backend.close_idle_connections();
                Err(StoreError::ReadOnly)
            }
            // The schema is another version's, or its tables are missing during a restore.
            Err(StoreError::Statement(cause)) if !is_transient(&cause) => {
                connection.roll_back();
                let mismatch = find_version_mismatch(&mut connection.inner);
                Err(mismatch.unwrap_or_else(|| StoreError::Unreachable(cause.to_string())))
            }
            result => result,
        }
    }

    fn run_and_commit<T>(
        &self,
        connection: &mut Connection,
        context: TransactionContext,
        task: impl FnOnce(&mut WriteTransaction<'_>) -> StoreResult<T>,
    ) -> StoreResult<T> {
        let epoch_id = context.epoch.id.clone();
        let mut transaction = WriteTransaction::new(&mut connection.inner, context);
        let result = task(&mut transaction).and_then(|value| {
            let events = transaction.insert_pending_events()?;
            let commit_count = self.epoch_monitor.count_commit(transaction.connection)?;
            Ok((value, events, commit_count))
        });
        if transaction.has_large_buffer {
            connection.release_memory();
        }
        let (value, events, commit_count) = result.inspect_err(|_| connection.roll_back())?;
        connection.commit().map_err(StoreError::CommitUnknown)?;

        self.epoch_monitor.observe_commit(commit_count, epoch_id);
        if let Some(file) = &self.backend.sqlite_file {
            file.checkpoint_if_due(&mut connection.inner);
        }
        events.iter().for_each(|event| self.metrics.count_event(event));
        Ok(value)
    }
}
