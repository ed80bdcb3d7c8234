//! The merchant's review operations in the API.

mod decisions;
mod diff;
mod flags;
mod list;

use serde_json::{Value, json};

use crate::support::{Client, Draft, build_order_with_lines};

fn create_draft_with_lines(agent: &Client, lines: Value) -> Draft {
    agent.create_draft(json!({"content": build_order_with_lines(lines)}))
}

/// Acquires `draft`, saves `lines` and releases the lease.
fn save_lines(agent: &Client, draft: &Draft, lines: Value) {
    let grant = agent.acquire_lease(draft);
    agent.save_draft(&grant, build_order_with_lines(lines)).expect_status(200);
    agent.release_lease(&grant).expect_status(204);
}

/// Returns the field `name` of each item.
fn collect_field(items: &Value, name: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}
