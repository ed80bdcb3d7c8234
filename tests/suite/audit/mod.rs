//! Integrity of the audit log, and queries on it.

mod access;
mod documented_queries;
mod export;
mod feed;
mod query_plans;
mod search;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::Value;

use crate::support::{App, Client, get_string};

/// Reads the feed from `cursor` to its current end, and advances `cursor`.
fn read_feed(client: &Client, query: &str, cursor: &mut Option<String>) -> Vec<Value> {
    let mut events = Vec::new();
    loop {
        let cursor_parameter = cursor.as_ref().map_or_default(|cursor| format!("&cursor={cursor}"));
        let page = client.get(&format!("/v1/audit?{query}{cursor_parameter}"));
        *cursor = Some(get_string(&page.expect_status(200)["next_cursor"]));
        if page.items().is_empty() {
            return events;
        }
        events.extend(page.items());
    }
}

fn get_ids(events: &[Value]) -> Vec<i64> {
    events.iter().map(|event| event["id"].as_i64().unwrap()).collect()
}

/// Returns the timestamp `number` minutes after the start of the synthetic events.
fn format_minute(number: i64) -> String {
    let start: DateTime<Utc> = "2026-03-01T00:00:00Z".parse().unwrap();
    (start + TimeDelta::minutes(number)).to_rfc3339_opts(SecondsFormat::Micros, true)
}

/// Inserts events 2 to `last_id`, about one per minute, with jitter. Two timestamps are outliers by
/// several days.
fn insert_synthetic_events(app: &App, last_id: i64, detail: &str) {
    const KINDS_AND_REASONS: [&str; 5] = [
        "'rejection', 'stale_token'",
        "'granted', NULL",
        "'takeover', 'expired'",
        "'rejection', 'grant_ended'",
        "'released', NULL",
    ];
    let format_row = |id: i64| {
        let time = format_minute(match id {
            1500 => 9000,
            3500 => -2000,
            _ => id + id * 7 % 11,
        });
        let merchant = if id % 3 == 0 { "acme" } else { "globex" };
        let kind_and_reason = KINDS_AND_REASONS[usize::try_from(id % 5).unwrap()];
        let draft = id % 13;
        let holder = id % 7;
        format!(
            "({id}, '{time}', 'old', '{merchant}', 'd{draft}', {kind_and_reason}, 'h{holder}', '{detail}')"
        )
    };
    let rows: Vec<_> = (2..=last_id).map(format_row).collect();
    let columns = "id, occurred_at, epoch, merchant, draft_id, kind, reason, holder, detail";
    let insert = format!("INSERT INTO audit_events ({columns}) VALUES {}", rows.join(","));
    app.store.connect_sql().execute(&insert).unwrap();
}
