//! One method per use case. Each checks the principal's role and merchant, then reads the store or
//! submits a write to the executor. The API, the pages, MCP, the command line and the background
//! workers all call these methods, and none of them can reach the store.

pub mod api_keys;
pub mod audit;
pub mod audit_export;
pub mod bulk_decisions;
mod commands;
mod context;
mod deliveries;
pub mod drafts;
mod flags;
pub mod history;
pub mod inbox;
pub mod leases;
pub mod listing;
mod maintenance;
pub mod outbox;
pub mod pagination;
pub mod review;
pub mod revisions;
pub mod sessions;
pub mod spreadsheets;
pub mod views;

use std::sync::Arc;

pub use self::context::RequestContext;
use self::maintenance::ReadinessCache;
use crate::{
    admission::Admission, auth::ApiKeyAuthenticator, executor::Executor, metrics::Metrics,
    store::Store, tokens::Authorities,
};
pub use crate::{
    executor::idempotency::WriteResponse,
    store::{Access, Database, backup},
    verify::{Progress, Violation},
};

pub struct Service {
    pub metrics: Arc<Metrics>,
    store: Arc<Store>,
    executor: Executor,
    authorities: Authorities,
    authenticator: ApiKeyAuthenticator,
    admission: Admission,
    readiness: ReadinessCache,
}

impl Service {
    pub(crate) fn new(
        store: Arc<Store>,
        executor: Executor,
        authorities: Authorities,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            metrics,
            store,
            executor,
            authorities,
            authenticator: ApiKeyAuthenticator::default(),
            admission: Admission::default(),
            readiness: ReadinessCache::default(),
        }
    }

    /// Commits the queued writes, then closes the store so that its epoch can continue.
    pub fn close(&self) -> anyhow::Result<()> {
        self.executor.stop();
        self.store.close()
    }
}
