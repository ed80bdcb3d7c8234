//! What operators and background workers do with the store.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::{Progress, Service, Violation};
use crate::{
    domain::{Epoch, EpochCause, Error, Result},
    executor::idempotency::RECORD_TTL,
    verify,
};

/// Bounds the length of a cleanup's transaction.
const CLEANUP_ROWS_PER_TABLE: u16 = 1000;
/// The readiness probe is public, so its result is shared rather than costing a write each time.
const READINESS_TTL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct ReadinessCache(Mutex<Option<(Instant, Result<()>)>>);

impl Service {
    /// Succeeds if the store accepts writes.
    pub async fn check_ready(&self) -> Result<()> {
        let mut cached = self.readiness.0.lock().await;
        if let Some((checked_at, result)) = &*cached
            && checked_at.elapsed() < READINESS_TTL
        {
            return result.clone();
        }
        let result = self.executor.write(|store| store.write_probe()).await;
        *cached = Some((Instant::now(), result.clone()));
        result
    }

    pub fn render_metrics(&self) -> Result<String> {
        let bytes = self.admission.reserved_bytes();
        self.metrics.bytes_in_progress.set(bytes.try_into().unwrap_or(i64::MAX));
        self.metrics.render().map_err(Error::internal)
    }

    pub async fn start_new_epoch(&self) -> Result<Epoch> {
        self.executor
            .run_task(async { Ok(()) }, |store| store.start_epoch(Some(EpochCause::Manual)))
            .await
    }

    pub async fn verify(
        &self,
        report_violation: &mut dyn FnMut(Violation),
        report_progress: &dyn Fn(Progress),
    ) -> Result<Progress> {
        verify::verify_store(&self.store, report_violation, report_progress).await
    }

    /// Returns their number. Like every read, this also starts a new epoch if one is due.
    pub async fn terminate_frozen_transactions(&self) -> Result<i64> {
        self.store.read(|store| store.terminate_frozen_transactions()).await
    }

    /// Returns whether it summarised any. It reads first, so that an idle store gets no write.
    pub async fn summarise_events(&self) -> Result<bool> {
        let is_due = self.store.read(|store| store.find_blocks_to_summarise()).await?.is_some();
        Ok(is_due && self.executor.write(|store| store.summarise_events()).await?)
    }

    /// Deletes expired idempotency records, rate-limit counters and sign-ins. Returns whether more
    /// may remain.
    pub async fn delete_expired_rows(&self) -> Result<bool> {
        let delete = self.executor.write(|transaction| {
            let (cutoff, limit) = (transaction.now() - RECORD_TTL, CLEANUP_ROWS_PER_TABLE.into());
            let record_count = transaction.delete_old_idempotency_records(cutoff, limit)?;
            let counter_count = transaction.delete_expired_rejection_counters(limit)?;
            Ok(record_count.max(counter_count) == usize::from(CLEANUP_ROWS_PER_TABLE))
        });
        let has_more = delete.await?;
        if !has_more {
            self.executor.write(|store| store.delete_expired_sign_ins()).await?;
        }
        Ok(has_more)
    }
}
