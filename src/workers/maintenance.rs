//! Periodic maintenance of the store.

use std::time::Duration;

use tokio::time::sleep;

use crate::service::Service;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const CLEANUP_INTERVAL: Duration = Duration::from_secs(60);

pub async fn run_watchdog(service: &Service) {
    loop {
        sleep(POLL_INTERVAL).await;
        if let Ok(count @ 1..) = service.terminate_frozen_transactions().await {
            log::warn!("ended {count} transactions of an instance that seems frozen");
        }
    }
}

pub async fn run_audit_summaries(service: &Service) {
    loop {
        while service.summarise_events().await == Ok(true) {}
        sleep(POLL_INTERVAL).await;
    }
}

pub async fn run_cleanup(service: &Service) {
    loop {
        while service.delete_expired_rows().await == Ok(true) {}
        sleep(CLEANUP_INTERVAL).await;
    }
}
