//! The requests that an operator needs during an overload: `/readyz`, and API key revocation.

use std::{collections::BTreeMap, time::Duration};

use draftfence_bench::{http::Connection, server::Server};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct OperatorProbes {
    port: u16,
    admin_api_key: String,
}

#[derive(Debug, Default)]
pub struct ProbeResults {
    pub success_count: u64,
    pub max_latency: Duration,
    pub failure_counts: BTreeMap<String, u64>,
}

impl OperatorProbes {
    pub fn prepare(server: &Server) -> anyhow::Result<Self> {
        Ok(Self {
            port: server.port,
            admin_api_key: server.create_named_api_key("operator", "admin")?,
        })
    }

    /// Returns the results of `/readyz` and of revocation. Each attempt opens a new connection.
    pub async fn run(&self, deadline: Instant) -> anyhow::Result<[ProbeResults; 2]> {
        let [mut readiness, mut revocation] = <[ProbeResults; 2]>::default();
        for attempt_index in (0..).take_while(|_| Instant::now() < deadline) {
            readiness.record(self.check_readiness()).await;
            revocation.record(self.create_and_revoke_key(attempt_index)).await;
            sleep(PROBE_INTERVAL).await;
        }
        Ok([readiness, revocation])
    }

    async fn check_readiness(&self) -> anyhow::Result<()> {
        Connection::open(self.port, "").await?.send("GET", "/readyz", &[], 200).await.map(drop)
    }

    async fn create_and_revoke_key(&self, attempt_index: u64) -> anyhow::Result<()> {
        let mut connection = Connection::open(self.port, &self.admin_api_key).await?;
        let name = format!("revoked-{attempt_index}");
        let body = json!({"name": name, "role": "agent"}).to_string();
        connection.send_json("POST", "/v1/keys", &[], &body, 201).await?;
        connection.send("DELETE", &format!("/v1/keys/{name}"), &[], 204).await.map(drop)
    }
}

impl ProbeResults {
    async fn record(&mut self, probe: impl Future<Output = anyhow::Result<()>>) {
        let start = Instant::now();
        match timeout(PROBE_TIMEOUT, probe).await.unwrap_or_else(|error| Err(error.into())) {
            Ok(()) => self.success_count += 1,
            Err(error) => *self.failure_counts.entry(error.to_string()).or_default() += 1,
        }
        self.max_latency = self.max_latency.max(start.elapsed());
    }
}
