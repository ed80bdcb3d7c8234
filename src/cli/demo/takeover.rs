//! The takeover scenario. Every value that it prints comes from a server response.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{
    Clients,
    client::{Client, add_token, send, to_text},
};

const PRIOR_GRANT_COUNT: usize = 40;
const AUDIT_COLUMNS: [&str; 7] =
    ["kind", "reason", "holder", "generation", "previous_holder", "total", "attempted_total"];

pub async fn run_scenario(Clients { agent_a, agent_b, merchant, analyst }: &Clients) -> Result<()> {
    let body = json!({"content": build_order(24, "First guess"), "reference": "bearings-weekly"});
    let draft = send(201, agent_a.create_draft(&body)).await?;
    let id = to_text(&draft["id"]);
    for _ in 0..PRIOR_GRANT_COUNT {
        let grant = send(201, agent_a.post_action(&draft, "lease")).await?;
        let release = agent_a.request(Method::DELETE, &format!("/v1/drafts/{id}/lease"));
        send(204, add_token(release, &grant)).await?;
    }
    let number = to_text(&draft["number"]);
    print_line!("Draft {number} has been acquired and released {PRIOR_GRANT_COUNT} times.")?;

    // Sends `request`, and prints it with the response's `fields`.
    let trace = async |client: &Client, request: RequestBuilder, status, fields: &[&str]| {
        let copy = request.try_clone().context("cannot copy the request")?.build()?;
        let route = format!("{} {}", copy.method(), copy.url().path().replace(&id, "{id}"));
        let response = send(status, request).await?;
        let values = format_fields(&response, fields);
        print_line!("   {:9}{route:28} -> {status} {values}", client.name).map(|()| response)
    };

    print_line!("\n1. agent-a acquires it for one second, plans 480 units, and pauses.")?;
    let acquire = agent_a.post_action(&draft, "lease").json(&json!({"ttl_seconds": 1}));
    let grant_a = trace(agent_a, acquire, 201, &["generation", "expires_at"]).await?;
    tokio::time::sleep(Duration::from_millis(1100)).await;

    print_line!("\n2. The lease expires. agent-b takes over, and saves 48 units.")?;
    let acquire = agent_b.post_action(&draft, "lease");
    let grant_b = trace(agent_b, acquire, 201, &["generation", "expires_at"]).await?;
    let order = build_order(48, "A delivery arrived, so 48 covers the lead time");
    let save = agent_b.save_draft(&draft, &grant_b, &order);
    trace(agent_b, save, 200, &["revision", "high_water_generation", "total"]).await?;

    print_line!("\n3. agent-a resumes, and sends its stale order with its stale token.")?;
    let save = agent_a.save_draft(&draft, &grant_a, &build_order(480, "Out of stock"));
    trace(agent_a, save, 409, &["code", "generation", "high_water_generation"]).await?;

    print_line!("\n4. agent-b submits, and the merchant sees agent-b's order.")?;
    let submit = add_token(agent_b.post_action(&draft, "submit"), &grant_b);
    trace(agent_b, submit, 200, &["status"]).await?;
    let read = merchant.request(Method::GET, &format!("/v1/drafts/{id}"));
    trace(merchant, read, 200, &["revision", "total", "content/lines/0/quantity"]).await?;

    print_line!("\n5. The analyst finds the takeover and the rejected write in audit_events.\n")?;
    let request = analyst.request(Method::GET, &format!("/v1/audit?draft_id={id}&limit=1000"));
    let feed = send(200, request).await?;
    print_row(AUDIT_COLUMNS.map(str::to_owned))?;
    for event in feed["items"].as_array().into_iter().flatten() {
        if event["kind"] == "takeover" || event["kind"] == "rejection" {
            print_row(AUDIT_COLUMNS.map(|column| to_text(&event[column])))?;
        }
    }
    Ok(())
}

fn build_order(quantity: u32, reason: &str) -> Value {
    json!({
        "supplier": "Pennine Bearings", "currency": "USD", "destination": "Leeds",
        "lines": [{
            "sku": "BRG-6204", "description": "Sealed ball bearing, 20 mm", "quantity": quantity,
            "unit_cost": "12.50", "pack_size": 12, "on_hand": 9, "daily_sales": "2.5",
            "lead_time_days": 17, "reason": reason,
        }],
    })
}

fn format_fields(response: &Value, fields: &[&str]) -> String {
    let format_field = |field: &&str| {
        let value = response.pointer(&format!("/{field}")).map_or_default(to_text);
        format!("{}={value}", field.rsplit('/').next().unwrap_or(field))
    };
    fields.iter().map(format_field).collect::<Vec<_>>().join(" ")
}

fn print_row(cells: [String; 7]) -> Result<()> {
    let pad = |(cell, name): (&String, &str)| format!("{cell:0$}", name.len().max(11));
    let padded: Vec<_> = cells.iter().zip(AUDIT_COLUMNS).map(pad).collect();
    print_line!("   {}", padded.join("  ").trim_end())
}
