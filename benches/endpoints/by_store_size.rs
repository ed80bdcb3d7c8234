//! The requests and commands whose latency could depend on the number of stored drafts.

use std::cell::RefCell;

use anyhow::{Context, ensure};
use draftfence_bench::{
    http::{Connection, get_string},
    load::{CONNECTION_COUNT, LINE_COUNT, StopCondition, run_load},
    server::{LeasedDraft, Server},
};
use serde_json::json;

use crate::{clients::Clients, table::Table};

const SAMPLE_COUNT: usize = 9;
const BULK_DECISION_COUNT: usize = 20;
const REJECTIONS_PER_DRAFT: usize = 6;
const HOLDER_COUNT: usize = 50;

/// `SKU`, `ID` and `TIME` are placeholders for values of a stored draft.
const LIST_QUERIES: [&str; 14] = [
    "drafts",
    "drafts?status=submitted",
    "drafts?flagged=true",
    "drafts?sku=SKU",
    "drafts?supplier=Supplier+17",
    "drafts?sort=-total",
    "drafts?status=submitted&sort=-updated_at",
    "audit",
    "audit/777",
    "audit?draft_id=ID",
    "audit?kind=takeover&holder=agent-7",
    "audit?reason=stale_token&since=TIME",
    "audit?kind=approved&until=TIME",
    "audit?kind=approved&reason=stale_token",
];

/// The stored drafts. Of every ten, five are approved, three submitted, one released and one leased.
#[derive(Default)]
pub struct Dataset {
    draft_count: usize,
    pub leased_drafts: Vec<LeasedDraft>,
}

impl Dataset {
    /// Adds drafts through the API until the store has `draft_count`.
    pub async fn grow_to(
        &mut self,
        server: &Server,
        clients: &Clients,
        draft_count: usize,
    ) -> anyhow::Result<()> {
        let drafts = server.create_leased_drafts(self.draft_count..draft_count, LINE_COUNT).await?;
        let agents = server.open_connections(&server.agent_api_key, CONNECTION_COUNT).await?;
        let merchants =
            server.open_connections(&clients.merchant_api_key, CONNECTION_COUNT).await?;
        let mut connection_pairs: Vec<_> = agents.into_iter().zip(merchants).collect();
        let leased_drafts = RefCell::new(&mut self.leased_drafts);
        let stop_condition = StopCondition::Count(drafts.len());
        run_load(&mut connection_pairs, stop_condition, async |(agent, merchant), index| {
            let leased_draft = create_history(agent, merchant, &drafts[index], index).await?;
            leased_drafts.borrow_mut().extend(leased_draft);
            Ok(())
        })
        .await?;
        self.draft_count = draft_count;
        // Autovacuum would have run on a store that grew at a realistic rate.
        if let Some(cluster) = &server.cluster {
            cluster.run_sql("VACUUM ANALYZE")?;
        }
        Ok(())
    }
}

/// Adds a takeover and rejections to `draft`, then moves it to the status that `index` selects.
/// Returns the draft with its new token if it is still leased.
async fn create_history(
    agent: &mut Connection,
    merchant: &mut Connection,
    draft: &LeasedDraft,
    index: usize,
) -> anyhow::Result<Option<LeasedDraft>> {
    let lease_path = format!("{}/lease", draft.path);
    let holder = format!("agent-{}", index % HOLDER_COUNT);
    let takeover = json!({"supersedes": 1, "ttl_seconds": 86400, "holder": holder}).to_string();
    let grant = agent.send_json("POST", &lease_path, &[], &takeover, 201).await?;
    for _ in 0..REJECTIONS_PER_DRAFT {
        agent.send("PUT", &lease_path, &[("Fencing-Token", &draft.token)], 409).await?;
    }
    let token = get_string(&grant["token"])?;
    let token_header = [("Fencing-Token", &*token)];
    match index % 10 {
        0 => return Ok(Some(LeasedDraft { token, generation: 2, ..draft.clone() })),
        1 => agent.send("DELETE", &lease_path, &token_header, 204).await?,
        2..5 => agent.send("POST", &format!("{}/submit", draft.path), &token_header, 200).await?,
        _ => {
            let etag = get_string(&grant["draft"]["etag"])?;
            let decision_path = format!("{}/decision", draft.path);
            merchant.request_body.extend(br#"{"decision":"approve"}"#);
            merchant.send("POST", &decision_path, &[("If-Match", &etag)], 200).await?
        }
    };
    Ok(None)
}

pub async fn measure(
    server: &Server,
    clients: &mut Clients,
    dataset: &Dataset,
    table: &mut Table,
) -> anyhow::Result<()> {
    clients.reconnect().await?;
    for sample_index in 0..SAMPLE_COUNT {
        let draft = fastrand::choice(&dataset.leased_drafts).context("no draft is leased")?;
        measure_lists(&mut clients.merchant, draft, table).await?;
        for path in ["/", "/?status=approved", "/?q=supplier+17", "/activity"] {
            table.record_latency(&format!("Page `{path}`"), clients.fetch_page(path)).await?;
        }
        measure_claims(clients, table).await?;
        measure_bulk_decision(&mut clients.merchant, table).await?;
        clients.measure_tool("list_drafts", "{}", table).await?;
        let api_key_name = format!("key-{}-{sample_index}", dataset.draft_count);
        measure_admin_requests(&mut clients.admin, &api_key_name, table).await?;
    }
    measure_subcommands(server, table).await
}

async fn measure_lists(
    merchant: &mut Connection,
    draft: &LeasedDraft,
    table: &mut Table,
) -> anyhow::Result<()> {
    let stored_draft = merchant.send_json("GET", &draft.path, &[], "", 200).await?;
    let sku = get_string(&stored_draft["content"]["lines"][0]["sku"])?;
    let updated_at = get_string(&stored_draft["updated_at"])?;
    for template in LIST_QUERIES {
        let query =
            template.replace("SKU", &sku).replace("ID", &draft.id).replace("TIME", &updated_at);
        let path = format!("/v1/{query}");
        let request = merchant.send("GET", &path, &[], 200);
        table.record_latency(&format!("`GET /v1/{template}`"), request).await?;
    }
    Ok(())
}

async fn measure_claims(clients: &mut Clients, table: &mut Table) -> anyhow::Result<()> {
    let request = clients.agent.send_json("POST", "/v1/leases", &[], "", 201);
    let api_grant = table.record_latency("`POST /v1/leases`", request).await?;
    let mcp_grant = clients.measure_tool("claim_next_draft", "{}", table).await?;
    for grant in [api_grant, mcp_grant] {
        let lease_path = format!("/v1/drafts/{}/lease", get_string(&grant["draft"]["id"])?);
        let token = get_string(&grant["token"])?;
        clients.agent.send("DELETE", &lease_path, &[("Fencing-Token", &token)], 204).await?;
    }
    Ok(())
}

async fn measure_bulk_decision(merchant: &mut Connection, table: &mut Table) -> anyhow::Result<()> {
    let list_path = format!("/v1/drafts?status=submitted&limit={BULK_DECISION_COUNT}");
    let page = merchant.send_json("GET", &list_path, &[], "", 200).await?;
    let drafts = page["items"].as_array().context("the list of drafts has no `items`")?;
    let items: Vec<_> = drafts
        .iter()
        .map(|draft| json!({"id": draft["id"], "etag": draft["etag"], "decision": "approve"}))
        .collect();
    let body = json!({"items": items}).to_string();

    let row_label = format!("`POST /v1/decisions`, {BULK_DECISION_COUNT} drafts");
    let request = merchant.send_json("POST", "/v1/decisions", &[], &body, 200);
    let response = table.record_latency(&row_label, request).await?;
    let is_success = (0..BULK_DECISION_COUNT).all(|index| response["items"][index]["ok"] == true);
    ensure!(is_success, "expected {BULK_DECISION_COUNT} successful decisions, got {response}");
    Ok(())
}

async fn measure_admin_requests(
    admin: &mut Connection,
    api_key_name: &str,
    table: &mut Table,
) -> anyhow::Result<()> {
    let body = json!({"name": api_key_name, "role": "agent"}).to_string();
    let request = admin.send_json("POST", "/v1/keys", &[], &body, 201);
    table.record_latency("`POST /v1/keys`", request).await?;
    let api_key_path = format!("/v1/keys/{api_key_name}");
    let request = admin.send("DELETE", &api_key_path, &[], 204);
    table.record_latency("`DELETE /v1/keys/{name}`", request).await?;
    for path in ["/v1/keys", "/healthz", "/readyz", "/metrics", "/openapi.json"] {
        table.record_latency(&format!("`GET {path}`"), admin.send("GET", path, &[], 200)).await?;
    }
    Ok(())
}

async fn measure_subcommands(server: &Server, table: &mut Table) -> anyhow::Result<()> {
    for arguments in [["key", "list"].as_slice(), &["migrate"], &["verify"]] {
        let row_label = format!("`draftfence {}`", arguments.join(" "));
        table.record_latency(&row_label, async { server.run_subcommand(arguments) }).await?;
    }
    // `backup` supports only SQLite.
    if server.cluster.is_none() {
        let backup_path = server.directory.path().join("backup.db");
        let backup = async { server.run_subcommand(&["backup", &backup_path.to_string_lossy()]) };
        table.record_latency("`draftfence backup`", backup).await?;
        std::fs::remove_file(backup_path)?;
    }
    Ok(())
}
