//! The order cycle through draftfence's HTTP API.

use std::time::Duration;

use anyhow::{Context, ensure};
use draftfence_bench::{
    http::{Connection, generate_idempotency_key, get_string},
    load::{CONNECTION_COUNT, LINE_COUNT, LoadStats, StopCondition, run_load},
    order_content::{SKU_COUNT, SUPPLIER_COUNT, write_order_with_skus},
    server::Server,
};
use serde_json::Value;

use crate::REPLACED_SKU_COUNT;

/// A random arithmetic sequence of distinct SKU indexes, which `cycle.sql` can compute too.
struct SkuSequence {
    first_index: usize,
    /// Ends in 1, so it is coprime with `SKU_COUNT`, whose prime factors are 2 and 5.
    stride: usize,
}

impl SkuSequence {
    fn generate() -> Self {
        let stride = 10 * fastrand::usize(..SKU_COUNT / 10) + 1;
        Self { first_index: fastrand::usize(..SKU_COUNT), stride }
    }

    /// Returns the SKU indexes of one order, skipping the first `offset` of the sequence.
    fn list_indexes(&self, offset: usize) -> impl Iterator<Item = usize> {
        (offset..offset + LINE_COUNT)
            .map(|line_index| (self.first_index + line_index * self.stride) % SKU_COUNT)
    }
}

/// Returns the statistics, and the server's peak memory in megabytes. The store must be empty.
pub async fn measure(server: &Server, duration: Duration) -> anyhow::Result<(LoadStats, f64)> {
    let merchant_api_key = server.create_api_key("merchant")?;
    let mut connections = server.open_connections(&server.agent_api_key, CONNECTION_COUNT).await?;
    let stats =
        run_load(&mut connections, StopCondition::Elapsed(duration), async |connection, _| {
            run_cycle(connection, &server.agent_api_key, &merchant_api_key).await
        })
        .await?;
    let peak_megabytes = server.process.read_peak_megabytes()?;

    let mut merchant = Connection::open(server.port, &merchant_api_key).await?;
    let approved_count = count_approved_drafts(&mut merchant).await?;
    ensure!(
        approved_count == stats.operation_count,
        "the store has {approved_count} approved drafts, expected {}",
        stats.operation_count
    );
    Ok((stats, peak_megabytes))
}

async fn run_cycle(
    connection: &mut Connection,
    agent_api_key: &str,
    merchant_api_key: &str,
) -> anyhow::Result<()> {
    let supplier_index = fastrand::usize(..SUPPLIER_COUNT);
    let skus = SkuSequence::generate();

    connection.set_api_key(agent_api_key);
    connection.request_body.extend(br#"{"lease":{},"content":"#);
    write_order_with_skus(&mut connection.request_body, supplier_index, skus.list_indexes(0));
    connection.request_body.push(b'}');
    let created = send_idempotent(connection, "POST", "/v1/drafts", None, 201).await?;
    let created: Value = serde_json::from_slice(created)?;
    let draft_path = format!("/v1/drafts/{}", get_string(&created["id"])?);
    let token = get_string(&created["token"])?;
    let token_header = Some(("Fencing-Token", &*token));

    let new_skus = skus.list_indexes(REPLACED_SKU_COUNT);
    write_order_with_skus(&mut connection.request_body, supplier_index, new_skus);
    send_idempotent(connection, "PUT", &draft_path, token_header, 200).await?;

    let submit_path = format!("{draft_path}/submit");
    let submitted = send_idempotent(connection, "POST", &submit_path, token_header, 200).await?;
    let etag = get_string(&serde_json::from_slice::<Value>(submitted)?["etag"])?;

    connection.set_api_key(merchant_api_key);
    connection.request_body.extend(br#"{"decision":"approve"}"#);
    let decision_path = format!("{draft_path}/decision");
    send_idempotent(connection, "POST", &decision_path, Some(("If-Match", &etag)), 200).await?;
    Ok(())
}

/// Sends the connection's request body with a new `Idempotency-Key`, and returns the response body.
async fn send_idempotent<'a>(
    connection: &'a mut Connection,
    method: &str,
    path: &str,
    precondition_header: Option<(&str, &str)>,
    expected_status: u16,
) -> anyhow::Result<&'a [u8]> {
    let idempotency_key = generate_idempotency_key();
    let mut headers = vec![("Idempotency-Key", &*idempotency_key)];
    headers.extend(precondition_header);
    connection.send(method, path, &headers, expected_status).await
}

async fn count_approved_drafts(connection: &mut Connection) -> anyhow::Result<u64> {
    const FIRST_PAGE_PATH: &str = "/v1/drafts?status=approved&limit=1000";
    let mut path = FIRST_PAGE_PATH.to_owned();
    let mut approved_count = 0;
    loop {
        let page = connection.send_json("GET", &path, &[], "", 200).await?;
        let items = page["items"].as_array().context("the list of drafts has no `items`")?;
        approved_count += items.len() as u64;
        let Some(cursor) = page["next_cursor"].as_str() else { return Ok(approved_count) };
        path = format!("{FIRST_PAGE_PATH}&cursor={cursor}");
    }
}
