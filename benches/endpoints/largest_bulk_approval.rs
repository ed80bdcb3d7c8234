//! One bulk approval with the most items allowed, each of the largest size.

use anyhow::ensure;
use draftfence_bench::{http::Connection, server::Server};
use serde_json::json;

use crate::table::Table;

const ORDER_COUNT: usize = 100;
const LINE_COUNT: usize = 10_000;

pub async fn measure(server: &Server, table: &mut Table) -> anyhow::Result<()> {
    let drafts = server.create_leased_drafts(0..ORDER_COUNT, LINE_COUNT).await?;
    let merchant_api_key = server.create_named_api_key("bulk-approver", "merchant")?;
    let mut merchant = Connection::open(server.port, &merchant_api_key).await?;
    let mut items = Vec::new();
    for draft in &drafts {
        let etag = merchant.send_json("GET", &draft.path, &[], "", 200).await?["etag"].take();
        items.push(json!({"id": draft.id, "etag": etag, "decision": "approve"}));
    }

    let row_label = format!("`POST /v1/decisions`, {ORDER_COUNT} orders of {LINE_COUNT} lines: ms");
    let body = json!({"items": items}).to_string();
    let request = merchant.send_json("POST", "/v1/decisions", &[], &body, 200);
    let response = table.record_latency(&row_label, request).await?;
    let success_count =
        (0..ORDER_COUNT).filter(|index| response["items"][index]["ok"] == true).count();
    ensure!(success_count == ORDER_COUNT, "{success_count} of {ORDER_COUNT} approvals succeeded");
    Ok(())
}
