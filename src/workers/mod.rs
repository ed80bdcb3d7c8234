//! Background tasks. Each runs until it is dropped. The store logs each failure, and the task's next
//! iteration tries again.

mod delivery;
mod maintenance;
mod memory;
mod webhook;

pub use self::delivery::Webhooks;
use crate::service::Service;

pub async fn run_background_tasks(service: &Service, webhooks: &Webhooks) {
    tokio::join!(
        service.run_api_key_lookups(),
        webhooks.run_delivery(service),
        delivery::run_backlog_gauge(service),
        maintenance::run_watchdog(service),
        maintenance::run_audit_summaries(service),
        maintenance::run_cleanup(service),
        memory::run_purge_control(),
    );
}
