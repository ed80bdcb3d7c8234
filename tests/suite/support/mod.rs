//! Shared test support: a store per test, a server on it, and authenticated clients.

mod client;
pub mod cluster;
pub mod issuer;
mod raw_http;
mod server;
mod signals;
mod store;

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub use self::{
    client::{Client, Draft, Grant, Request, Response},
    raw_http::RawHttpConnection,
    server::Server,
    store::{SqlConnection, TestStore, get_test_database_url},
};

const WAIT_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// A server on a new store, with a client for each role.
pub struct App {
    /// Both agents and the merchant are scoped to the merchant `acme`.
    pub agent_a: Client,
    pub agent_b: Client,
    pub merchant: Client,
    /// The analyst and the admin are scoped to all merchants.
    pub analyst: Client,
    pub admin: Client,
    pub server: Server,
    pub store: TestStore,
}

impl App {
    pub fn start() -> Self {
        Self::start_with(TestStore::new())
    }

    /// Starts a server on a preconfigured `store`, which must have no API keys yet.
    pub fn start_with(store: TestStore) -> Self {
        let server = store.start_server();
        let admin = server.create_client(
            server.initial_admin_key.as_ref().expect("a new store prints an admin API key"),
        );
        Self {
            agent_a: admin.create_api_key("agent-a", "agent", Some("acme")),
            agent_b: admin.create_api_key("agent-b", "agent", Some("acme")),
            merchant: admin.create_api_key("merchant", "merchant", Some("acme")),
            analyst: admin.create_api_key("analyst", "analyst", None),
            admin,
            server,
            store,
        }
    }

    /// Creates an open draft with quantity 1 and no lease.
    pub fn create_draft(&self) -> Draft {
        self.agent_a.create_draft(json!({"content": build_order(1)}))
    }

    /// Returns the audit events of `draft`, oldest first.
    pub fn list_events(&self, draft: &Draft) -> Vec<Value> {
        self.analyst.get(&format!("/v1/audit?draft_id={}&limit=1000", draft.id)).items()
    }

    /// Returns each audit event of `draft` as `kind` or `kind/reason`, oldest first.
    pub fn list_event_kinds(&self, draft: &Draft) -> Vec<String> {
        let format_kind = |event: &Value| match event["reason"].as_str() {
            Some(reason) => format!("{}/{reason}", get_string(&event["kind"])),
            None => get_string(&event["kind"]),
        };
        self.list_events(draft).iter().map(format_kind).collect()
    }
}

/// Builds content with one line, at a unit cost of 2.50 USD.
pub fn build_order(quantity: u64) -> Value {
    build_order_with_lines(json!([{"sku": "AR-5381", "quantity": quantity, "unit_cost": "2.50"}]))
}

pub fn build_order_with_lines(lines: Value) -> Value {
    json!({"supplier": "Litware, Inc.", "currency": "USD", "lines": lines})
}

#[track_caller]
pub fn get_string(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

/// Asserts that `actual` has the fields of `expected`. Other fields are ignored.
#[track_caller]
pub fn assert_fields(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(name), Some(value), "`{name}` in {actual:#}");
    }
}

/// Polls `check` until it returns a value. Panics with `description` after `WAIT_TIMEOUT`.
#[track_caller]
pub fn wait_until<T>(description: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < WAIT_TIMEOUT, "timed out waiting until {description}");
        thread::sleep(POLL_INTERVAL);
    }
}

/// Runs `task(0)` to `task(count - 1)` concurrently, and returns their results in order.
pub fn run_in_parallel<T: Send>(count: usize, task: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let task = &task;
    let barrier = &std::sync::Barrier::new(count);
    thread::scope(|scope| {
        let spawn = |index| {
            scope.spawn(move || {
                barrier.wait();
                task(index)
            })
        };
        let threads: Vec<_> = (0..count).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
