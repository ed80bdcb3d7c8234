//! Uses etcd as the authority for draft ownership. draftfence rejects writes from earlier owners.
//!
//! The owner is the agent that created the draft's lock key in etcd, under an etcd lease. The key's
//! creation revision is the generation, so it increases with every new owner.
//! `docs/authorities.md` shows how to run this example.

use std::{fs, path::PathBuf, thread, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use clap::Parser;
use jsonwebtoken::{EncodingKey, Header};
use reqwest::blocking::Client;
use serde_json::{Value, json};

/// The authority's name in draftfence's settings.
const AUTHORITY_NAME: &str = "scheduler";
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_LOCK_ATTEMPTS: u32 = 120;

#[derive(Parser)]
pub struct Options {
    /// The base URL of etcd
    #[arg(long, default_value = "http://127.0.0.1:2379")]
    pub etcd: String,
    /// The base URL of draftfence
    #[arg(long, env = "DRAFTFENCE_URL", default_value = "http://127.0.0.1:8080")]
    pub url: String,
    /// An agent API key that is scoped to one merchant
    #[arg(long, env = "DRAFTFENCE_KEY", hide_env_values = true)]
    pub key: String,
    /// The file that contains the authority's HS256 secret
    #[arg(long, default_value = "scheduler.key")]
    pub secret: PathBuf,
}

fn main() -> Result<()> {
    run(&Options::parse())
}

pub fn run(options: &Options) -> Result<()> {
    let client = Client::builder().no_proxy().build()?;
    let secret_text = fs::read_to_string(&options.secret)
        .with_context(|| format!("cannot read the secret file {}", options.secret.display()))?;
    let secret = secret_text.trim_end_matches(['\r', '\n']);
    let signing_key = EncodingKey::from_secret(secret.as_bytes())?;
    let scheduler = Scheduler { client: &client, etcd_url: &options.etcd, signing_key };

    let new_draft = json!({"content": build_order(1), "authority": AUTHORITY_NAME});
    let create_request =
        client.post(format!("{}/v1/drafts", options.url)).bearer_auth(&options.key);
    let draft: Value = create_request.json(&new_draft).send()?.json()?;
    let draft_id =
        draft["id"].as_str().with_context(|| format!("no draft was created: {draft}"))?;
    let send_fenced_put = |path_suffix: &str, token: &str, body: Value| -> Result<Value> {
        let url = format!("{}/v1/drafts/{draft_id}{path_suffix}", options.url);
        let request = client.put(url).bearer_auth(&options.key).header("Fencing-Token", token);
        Ok(request.json(&body).send()?.json()?)
    };
    let acquire_draft = |holder: &str| -> Result<String> {
        let token = scheduler.wait_for_ownership(&draft, holder)?;
        // The previous owner can still write until draftfence receives the new generation.
        let lease = send_fenced_put("/lease", &token, json!({}))?;
        ensure!(lease["holder"] == holder, "expected a lease held by {holder}, got {lease}");
        println!("{holder} owns the draft at etcd revision {}.", lease["generation"]);
        Ok(token)
    };

    let token_a = acquire_draft("agent-a")?;
    println!("agent-a stalls, and its etcd lease expires.");
    let token_b = acquire_draft("agent-b")?;
    let save_response = send_fenced_put("", &token_b, build_order(48))?;
    ensure!(save_response["revision"] == 2, "expected revision 2, got {save_response}");
    println!("agent-b saves 48 units.");
    let rejection = send_fenced_put("", &token_a, build_order(480))?;
    ensure!(rejection["code"] == "stale_token", "expected `stale_token`, got {rejection}");
    println!("agent-a resumes and tries to save 480 units: {}", rejection["detail"]);
    Ok(())
}

fn build_order(quantity: u32) -> Value {
    let line = json!({"sku": "AR-5381", "quantity": quantity, "unit_cost": "2.50"});
    json!({"supplier": "Litware, Inc.", "currency": "USD", "lines": [line]})
}

/// Issues fencing tokens. Agents receive only the tokens, never `signing_key`.
struct Scheduler<'a> {
    client: &'a Client,
    etcd_url: &'a str,
    signing_key: EncodingKey,
}

impl Scheduler<'_> {
    /// Polls etcd until it can create the lock key of `draft`, and returns a token for `holder`.
    ///
    /// A production scheduler would also renew the etcd lease while the agent is running.
    fn wait_for_ownership(&self, draft: &Value, holder: &str) -> Result<String> {
        let draft_id = draft["id"].as_str().context("the draft has no `id`")?;
        let lock_key = STANDARD.encode(format!("draftfence/{draft_id}"));
        for _ in 0..MAX_LOCK_ATTEMPTS {
            let lease_id = &self.send_etcd_request("lease/grant", json!({"TTL": 2}))?["ID"];
            let put_request =
                json!({"key": lock_key, "value": STANDARD.encode(holder), "lease": lease_id});
            let is_unlocked = json!({"key": lock_key, "target": "CREATE", "create_revision": 0});
            let transaction =
                json!({"compare": [is_unlocked], "success": [{"request_put": put_request}]});
            let response = self.send_etcd_request("kv/txn", transaction)?;
            if response["succeeded"] == true {
                // etcd's JSON gateway serializes 64-bit integers as strings.
                let revision = response["header"]["revision"]
                    .as_str()
                    .context("the etcd response has no `header.revision`")?;
                let claims = json!({
                    "iss": AUTHORITY_NAME,
                    "sub": holder,
                    "draft": draft["id"],
                    "epoch": draft["epoch"],
                    "gen": revision.parse::<i64>()?,
                    "jti": lease_id,
                });
                return Ok(jsonwebtoken::encode(&Header::default(), &claims, &self.signing_key)?);
            }
            thread::sleep(LOCK_POLL_INTERVAL);
        }
        let timeout = LOCK_POLL_INTERVAL * MAX_LOCK_ATTEMPTS;
        bail!("timed out after {timeout:?} waiting for the etcd lock on draft {draft_id}")
    }

    fn send_etcd_request(&self, path: &str, body: Value) -> Result<Value> {
        let request = self.client.post(format!("{}/v3/{path}", self.etcd_url)).json(&body);
        Ok(request.send()?.error_for_status()?.json()?)
    }
}
