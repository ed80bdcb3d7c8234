//! Orders for the demo's inbox: some without flags, and one for each flag.

use std::time::Duration;

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::{
    Clients,
    client::{Client, add_token, send, to_text},
    suppliers::*,
};
use crate::domain::STUCK_EXPIRY_COUNT;

/// A JSON Pointer into a supplier's order, and the value to set there.
type Change = (&'static str, Value);

const QUANTITY: &str = "/lines/0/quantity";
const UNIT_COST: &str = "/lines/0/unit_cost";

pub async fn fill_inbox(clients: &Clients) -> Result<()> {
    let Clients { agent_b, merchant, .. } = clients;
    let submit_approved = async |supplier, run, changes: &[Change]| {
        let draft = submit_order(agent_b, supplier, run, changes).await?;
        post_review(merchant, &draft, "decision", json!({"decision": "approve"})).await
    };
    create_reverted_edit(clients).await?;
    for supplier in [TOOLS, SAFETY, BLADES, ABRASIVES] {
        submit_order(agent_b, supplier, "weekly", &[]).await?;
    }
    for (supplier, change) in
        [(ADHESIVES, (UNIT_COST, json!("4.65"))), (PACKAGING, (QUANTITY, json!(4000)))]
    {
        // The approved order has another destination, so it causes no `overlap` flag.
        submit_approved(supplier, "york", &[("/destination", json!("York"))]).await?;
        submit_order(agent_b, supplier, "weekly", &[change]).await?;
    }
    for (supplier, change) in [
        (PAINT, (UNIT_COST, Value::Null)),
        (CASTORS, ("/lines/0/min_quantity", json!(200))),
        (CHAIN, (QUANTITY, json!(125))),
        (SEALS, ("/order_by", format_date_in(-3))),
    ] {
        submit_order(agent_b, supplier, "weekly", &[change]).await?;
    }
    submit_order(agent_b, ELECTRICAL, "weekly", &[]).await?;
    submit_approved(WELDING, "call-off", &[]).await?;
    submit_order(agent_b, WELDING, "weekly", &[]).await.map(drop)
}

/// The merchant reduces a quantity and returns the draft. One agent stalls on it, and the next one
/// reverts the edit.
async fn create_reverted_edit(Clients { agent_a, agent_b, merchant, .. }: &Clients) -> Result<()> {
    let draft = submit_order(agent_b, FASTENERS, "weekly", &[]).await?;
    let edit = build_order(FASTENERS, &[(QUANTITY, json!(1200))]);
    let draft = post_review(merchant, &draft, "edits", edit).await?;
    let comment = "1,200 bolts will do. Please check the through bolts again.";
    let decision = json!({"decision": "return", "comment": comment});
    post_review(merchant, &draft, "decision", decision).await?;

    let stale_grant = send(201, agent_a.post_action(&draft, "lease")).await?;
    let takeover = json!({"supersedes": stale_grant["generation"]});
    let grant = send(201, agent_b.post_action(&draft, "lease").json(&takeover)).await?;
    let order = build_order(FASTENERS, &[("/lines/3/quantity", json!(350))]);
    send(200, agent_b.save_draft(&draft, &grant, &order)).await?;
    let stale_order = build_order(FASTENERS, &[(QUANTITY, json!(9000))]);
    send(409, agent_a.save_draft(&draft, &stale_grant, &stale_order)).await?;
    send(200, add_token(agent_b.post_action(&draft, "submit"), &grant)).await.map(drop)
}

/// Acquires a draft and lets the 1 s lease expire, `STUCK_EXPIRY_COUNT` times.
pub async fn create_stuck_draft(Clients { agent_a, agent_b, .. }: &Clients) -> Result<()> {
    let body = json!({"content": build_order(LUBRICANTS, &[]), "reference": "lubricants-weekly"});
    let draft = send(201, agent_a.create_draft(&body)).await?;
    for (_, agent) in (0..STUCK_EXPIRY_COUNT).zip([agent_a, agent_b].iter().cycle()) {
        send(201, agent.post_action(&draft, "lease").json(&json!({"ttl_seconds": 1}))).await?;
        tokio::time::sleep(Duration::from_millis(1020)).await;
    }
    Ok(())
}

/// Creates a draft with the reference `{supplier's reference}-{run}`, and submits it.
async fn submit_order(
    agent: &Client,
    supplier: Supplier,
    run: &str,
    changes: &[Change],
) -> Result<Value> {
    let reference = format!("{}-{run}", supplier.2);
    let content = build_order(supplier, changes);
    let body = json!({"content": content, "reference": reference, "lease": {}});
    let draft = send(201, agent.create_draft(&body)).await?;
    send(200, add_token(agent.post_action(&draft, "submit"), &draft)).await
}

async fn post_review(merchant: &Client, draft: &Value, action: &str, body: Value) -> Result<Value> {
    let request = merchant.post_action(draft, action);
    send(200, request.header("If-Match", to_text(&draft["etag"])).json(&body)).await
}

fn build_order(supplier: Supplier, changes: &[Change]) -> Value {
    let (name, currency, _, lead_time_days, rationale, items) = supplier;
    let build_line = |&(sku, description, quantity, cost, pack, on_hand, sales, reason): &Item| {
        json!({
            "sku": sku, "description": description, "quantity": quantity, "unit_cost": cost,
            "pack_size": pack, "min_quantity": pack, "on_hand": on_hand, "daily_sales": sales,
            "lead_time_days": lead_time_days, "reason": reason,
        })
    };
    let order_in_days = 1 + lead_time_days % 4;
    let mut order = json!({
        "supplier": name, "currency": currency, "destination": "Leeds", "rationale": rationale,
        "order_by": format_date_in(order_in_days),
        "expected_on": format_date_in(order_in_days + lead_time_days),
        "lines": items.iter().map(build_line).collect::<Vec<_>>(),
    });
    for (pointer, value) in changes {
        if let Some(field) = order.pointer_mut(pointer) {
            *field = value.clone();
        }
    }
    order
}

fn format_date_in(days: i64) -> Value {
    json!(Utc::now().date_naive() + TimeDelta::days(days))
}
