//! The well-formed requests, and a record of every acknowledged write.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use anyhow::{Context, ensure};
use draftfence_bench::{
    http::{Connection, generate_idempotency_key, get_string},
    load::{CONNECTION_COUNT, StopCondition, run_load},
    order_content::write_order,
    server::{LeasedDraft, Server},
};
use futures_util::{TryStreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

/// Exceeds the number of concurrent requests that one API key is allowed.
const HIGH_RATE_CONNECTION_COUNT: u32 = 4000;
const LOW_RATE_REQUEST_INTERVAL: Duration = Duration::from_millis(100);
/// One in this many saves of the low-rate client is a large order.
const SAVES_PER_LARGE_SAVE: usize = 20;
const CAPACITY_MEASUREMENT_DURATION: Duration = Duration::from_secs(15);
const DRAFT_COUNT: usize = 1000;
/// Low, to limit the disk space that ten minutes of saves use.
const LINE_COUNT: usize = 3;
const INVALID_TOKEN: &str = "41";

pub type StatusCounts = BTreeMap<u16, u64>;

#[derive(Debug, Default)]
pub struct LowRateResults {
    pub save_count: u64,
    pub max_latency: Duration,
    /// By the `detail` of the error response.
    pub rejection_counts: BTreeMap<String, u64>,
}

pub struct Traffic {
    port: u16,
    high_rate_api_key: String,
    low_rate_api_key: String,
    drafts: Vec<LeasedDraft>,
    /// For each draft, the hashes of the etags that its saves returned.
    acknowledged_etags: RefCell<Vec<Vec<u64>>>,
    hasher: RandomState,
}

impl Traffic {
    pub async fn prepare(server: &Server) -> anyhow::Result<Self> {
        Ok(Self {
            port: server.port,
            high_rate_api_key: server.agent_api_key.clone(),
            low_rate_api_key: server.create_named_api_key("low-rate", "agent")?,
            drafts: server.create_leased_drafts(0..DRAFT_COUNT, LINE_COUNT).await?,
            acknowledged_etags: vec![Vec::new(); DRAFT_COUNT].into(),
            hasher: RandomState::new(),
        })
    }

    /// Returns the requests per second under closed-loop load.
    pub async fn measure_capacity(&self) -> anyhow::Result<f64> {
        let mut connections = Vec::new();
        for _ in 0..CONNECTION_COUNT {
            connections.push(Connection::open(self.port, &self.high_rate_api_key).await?);
        }
        let stop_condition = StopCondition::Elapsed(CAPACITY_MEASUREMENT_DURATION);
        let stats = run_load(&mut connections, stop_condition, async |connection, _| {
            self.send_random_request(connection).await.map(drop)
        })
        .await?;
        Ok(stats.rate)
    }

    /// Sends `target_rate` requests per second until `deadline`. Each connection has a fixed
    /// schedule, and sends without delay while it is behind that schedule.
    pub async fn run_high_rate_clients(
        &self,
        target_rate: f64,
        deadline: Instant,
    ) -> anyhow::Result<StatusCounts> {
        let interval = Duration::from_secs_f64(f64::from(HIGH_RATE_CONNECTION_COUNT) / target_rate);
        let status_counts = RefCell::new(StatusCounts::new());
        let run_client = async |client_index| {
            let start_delay = interval * client_index / HIGH_RATE_CONNECTION_COUNT;
            let mut next_request_at = Instant::now() + start_delay;
            sleep_until(next_request_at).await;
            let mut connection = Connection::open(self.port, &self.high_rate_api_key).await?;
            while Instant::now() < deadline {
                let status = self.send_random_request(&mut connection).await?;
                *status_counts.borrow_mut().entry(status).or_default() += 1;
                if connection.is_closing {
                    connection.reconnect().await?;
                }
                next_request_at += interval;
                sleep_until(next_request_at).await;
            }
            anyhow::Ok(())
        };
        let clients: FuturesUnordered<_> =
            (0..HIGH_RATE_CONNECTION_COUNT).map(run_client).collect();
        clients.try_collect::<()>().await?;
        Ok(status_counts.into_inner())
    }

    /// Saves one draft at a time with a second API key, until `deadline`.
    pub async fn run_low_rate_client(
        &self,
        large_line_count: usize,
        deadline: Instant,
    ) -> anyhow::Result<LowRateResults> {
        let mut connection = Connection::open(self.port, &self.low_rate_api_key).await?;
        let mut results = LowRateResults::default();
        for save_index in (0..).take_while(|_| Instant::now() < deadline) {
            let is_large = save_index % SAVES_PER_LARGE_SAVE == 0;
            let line_count = if is_large { large_line_count } else { LINE_COUNT };
            let start = Instant::now();
            let status =
                self.save_draft(&mut connection, save_index % DRAFT_COUNT, line_count).await?;
            results.max_latency = results.max_latency.max(start.elapsed());
            if status == 200 {
                results.save_count += 1;
            } else {
                let error: Value = serde_json::from_slice(&connection.response_body)?;
                *results.rejection_counts.entry(get_string(&error["detail"])?).or_default() += 1;
            }
            if connection.is_closing {
                connection.reconnect().await?;
            }
            sleep(LOW_RATE_REQUEST_INTERVAL).await;
        }
        Ok(results)
    }

    /// Sends a save (80%), a read (8%), a list (1%), a lease renewal (6%) or a submit with an
    /// invalid token (5%). Returns the response status.
    async fn send_random_request(&self, connection: &mut Connection) -> anyhow::Result<u16> {
        let draft_index = fastrand::usize(..DRAFT_COUNT);
        let LeasedDraft { path, token, .. } = &self.drafts[draft_index];
        let (method, path, token, expected_status) = match fastrand::u8(..100) {
            0..80 => return self.save_draft(connection, draft_index, LINE_COUNT).await,
            80..88 => ("GET", path.clone(), "", 200),
            88..89 => ("GET", "/v1/drafts?limit=20".to_owned(), "", 200),
            89..95 => ("PUT", format!("{path}/lease"), token.as_str(), 200),
            _ => ("POST", format!("{path}/submit"), INVALID_TOKEN, 403),
        };
        let status = connection.send_unchecked(method, &path, &[("Fencing-Token", token)]).await?;
        let is_rate_limited = expected_status == 403 && status == 429;
        ensure!(
            status == expected_status || status == 503 || is_rate_limited,
            "{method} {path} returned {status}, expected {expected_status} or 503"
        );
        Ok(status)
    }

    /// Returns the response status. One save in ten has an `Idempotency-Key`.
    async fn save_draft(
        &self,
        connection: &mut Connection,
        draft_index: usize,
        line_count: usize,
    ) -> anyhow::Result<u16> {
        let draft = &self.drafts[draft_index];
        write_order(&mut connection.request_body, draft.seed, line_count);
        let idempotency_key = (fastrand::u8(..10) == 0).then(generate_idempotency_key);
        let mut headers = vec![("Fencing-Token", &*draft.token)];
        headers.extend(idempotency_key.as_deref().map(|value| ("Idempotency-Key", value)));
        let status = connection.send_unchecked("PUT", &draft.path, &headers).await?;
        ensure!(matches!(status, 200 | 503), "PUT {} returned {status}", draft.path);
        if status == 200 {
            let saved: Value = serde_json::from_slice(&connection.response_body)?;
            let etag_hash = self.hash_etag(&saved)?;
            self.acknowledged_etags.borrow_mut()[draft_index].push(etag_hash);
        }
        Ok(status)
    }

    /// Checks that each acknowledged write has a distinct stored revision, and returns their count.
    pub async fn verify_acknowledged_writes(&self) -> anyhow::Result<usize> {
        let mut connection = Connection::open(self.port, &self.low_rate_api_key).await?;
        let acknowledged_etags = self.acknowledged_etags.take();
        for (draft, etag_hashes) in self.drafts.iter().zip(&acknowledged_etags) {
            let mut stored_hashes = self.fetch_etag_hashes(&mut connection, draft).await?;
            for etag_hash in etag_hashes {
                let is_stored = stored_hashes.remove(etag_hash);
                ensure!(is_stored, "an acknowledged write to draft {} is missing", draft.id);
            }
        }
        Ok(acknowledged_etags.iter().map(Vec::len).sum())
    }

    async fn fetch_etag_hashes(
        &self,
        connection: &mut Connection,
        draft: &LeasedDraft,
    ) -> anyhow::Result<HashSet<u64>> {
        let first_page_path = format!("{}/revisions?limit=1000", draft.path);
        let mut path = first_page_path.clone();
        let mut etag_hashes = HashSet::new();
        loop {
            let page = connection.send_json("GET", &path, &[], "", 200).await?;
            for revision in page["items"].as_array().context("the revision list has no `items`")? {
                etag_hashes.insert(self.hash_etag(revision)?);
            }
            let Some(cursor) = page["next_cursor"].as_str() else { return Ok(etag_hashes) };
            path = format!("{first_page_path}&cursor={cursor}");
        }
    }

    fn hash_etag(&self, revision: &Value) -> anyhow::Result<u64> {
        Ok(self.hasher.hash_one(get_string(&revision["etag"])?))
    }
}
