//! Loads the stores in `tests/fixtures`, which `tests/fixtures/generate` wrote with a released
//! binary.

use std::{collections::BTreeMap, fs, path::Path};

use chrono::{SecondsFormat, TimeDelta, Utc};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    support::{
        Client, Server, TestStore,
        issuer::{self, Issuer},
    },
    webhooks::{
        configure_webhooks,
        receiver::{MockResponse, Receiver},
    },
};

pub struct Fixture {
    pub store: TestStore,
    pub manifest: Manifest,
    /// The receiver of the webhook `erp`, which covers all merchants.
    pub erp: Receiver,
    pub globex_erp: Receiver,
}

#[derive(Deserialize)]
pub struct Manifest {
    /// Secrets by API key name.
    keys: BTreeMap<String, String>,
    /// The fencing token of the lease on the draft with the reference `taken-over`.
    pub token: String,
    pub sign_in_link: String,
    pub idempotent_requests: Vec<RecordedRequest>,
    /// The released binary's response body, by path.
    pub reads: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
pub struct RecordedRequest {
    pub key: String,
    pub method: String,
    pub path: String,
    pub body: String,
    pub header: String,
    pub idempotency_key: String,
    pub status: u16,
    pub response: Value,
}

impl Fixture {
    /// A store in format 1, on the database under test, that has not been migrated.
    pub fn load_format_1() -> Self {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
        let read_text = |name| fs::read_to_string(directory.join(name)).unwrap();
        let [erp, globex_erp] = [(); 2].map(|()| Receiver::start(&[MockResponse::Status(200)]));
        let settings = [
            issuer::format_settings("scheduler", "HS256", "scheduler.key"),
            erp.format_settings("erp"),
            globex_erp.format_settings("globex-erp") + "merchant = 'globex'",
        ];
        let store =
            configure_webhooks(Issuer::configure_store(TestStore::new()), &settings.concat());
        let manifest = if store.is_postgres() {
            store.connect_sql().execute(&read_text("postgres.sql")).unwrap();
            read_text("postgres.json")
        } else {
            fs::write(&store.database, fs::read(directory.join("sqlite.db")).unwrap()).unwrap();
            read_text("sqlite.json")
        };
        postpone_expiry(&store);
        Self { store, manifest: serde_json::from_str(&manifest).unwrap(), erp, globex_erp }
    }

    pub fn create_client(&self, server: &Server, key_name: &str) -> Client {
        server.create_client(&self.manifest.keys[key_name])
    }

    /// The draft with this `reference`, as the released binary returned it.
    pub fn find_draft(&self, reference: &str) -> &Value {
        self.manifest.reads.values().find(|draft| draft["reference"] == reference).unwrap()
    }
}

/// Idempotency records and sign-in links expire a day after the fixture was written.
fn postpone_expiry(store: &TestStore) {
    let time = (Utc::now() + TimeDelta::hours(1)).to_rfc3339_opts(SecondsFormat::Micros, true);
    let statements = format!(
        "UPDATE receipts SET created_at = '{time}'; UPDATE sign_ins SET expires_at = '{time}'"
    );
    store.connect_sql().execute(&statements).unwrap();
}
