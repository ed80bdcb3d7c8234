//! PostgreSQL's advisory locks. Each lasts one transaction, so that it also holds behind PgBouncer.
//! SQLite has one writer, so there these methods take no lock.

use diesel::{
    connection::SimpleConnection,
    prelude::*,
    sql_types::{Array, BigInt},
};

use super::{DbConnection, ReadTransaction, WriteTransaction, prepared::prepared};
use crate::store::StoreResult;

/// The first half of this program's two-part lock keys: "drft" in ASCII.
const LOCK_CLASS: i64 = 1_685_218_932;

/// The second half of a lock key. 2 is the audit feed's, which `lock_audit_feed()` takes in SQL.
#[derive(Clone, Copy)]
enum LockId {
    Epoch = 1,
    Outbox = 3,
    ApiKeyNames = 4,
}

/// All writers share this lock. A new epoch or a migration takes it exclusively.
pub(super) fn format_epoch_lock(is_exclusive: bool) -> String {
    let suffix = if is_exclusive { "" } else { "_shared" };
    format!("SELECT pg_advisory_xact_lock{suffix}({LOCK_CLASS}, {})", LockId::Epoch as u8)
}

impl WriteTransaction<'_> {
    /// Required to update a delivery. A new delivery is inserted under its draft's lock instead.
    pub fn lock_outbox(&mut self) -> StoreResult<()> {
        self.acquire_advisory_lock(&format!("{LOCK_CLASS}, {}", LockId::Outbox as u8))
    }

    /// Required to create an API key.
    pub fn lock_api_key_names(&mut self) -> StoreResult<()> {
        self.acquire_advisory_lock(&format!("{LOCK_CLASS}, {}", LockId::ApiKeyNames as u8))
    }

    /// Waits for the lock on `lock_key`.
    pub fn lock(&mut self, lock_key: i64) -> StoreResult<()> {
        self.acquire_advisory_lock(&lock_key.to_string())
    }

    /// Locks `lock_keys` without waiting. Returns those that another transaction holds.
    pub fn try_lock(&mut self, lock_keys: &[i64]) -> StoreResult<Vec<i64>> {
        match &mut *self.connection {
            DbConnection::Postgres(connection) if !lock_keys.is_empty() => {
                let query = prepared::<BigInt>("SELECT key FROM unnest(").bind::<Array<BigInt>, _>(
                    lock_keys,
                    ") AS key WHERE NOT pg_try_advisory_xact_lock(key)",
                );
                Ok(query.load(connection)?)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn acquire_advisory_lock(&mut self, arguments: &str) -> StoreResult<()> {
        if let DbConnection::Postgres(connection) = &mut *self.connection {
            connection.batch_execute(&format!("SELECT pg_advisory_xact_lock({arguments})"))?;
        }
        Ok(())
    }
}

impl ReadTransaction<'_> {
    /// Terminates the write transactions of instances that froze while sending or receiving, which
    /// PostgreSQL does not count as idle. Returns their number.
    pub fn terminate_frozen_transactions(&mut self) -> StoreResult<i64> {
        let DbConnection::Postgres(connection) = self.connection else { return Ok(0) };
        let query = prepared::<BigInt>(
            "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
             WHERE datname = current_database() AND usename = current_user
               AND wait_event IN ('ClientRead', 'ClientWrite')
               AND state_change < clock_timestamp() - interval '5s'
               AND xact_start IS NOT NULL
               AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted
                           AND objsubid = 2 AND CAST(classid AS bigint) = ",
        );
        Ok(query.bind::<BigInt, _>(LOCK_CLASS, ")").get_result(connection)?)
    }
}
