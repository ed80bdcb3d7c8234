//! Expired rows are removed.

use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::json;

use crate::support::{App, build_order, wait_until};

#[test]
fn idempotency_record_expires_after_a_day() {
    let mut app = App::start();
    let agent = app.agent_a.clone();
    let create = |key| {
        let request = agent.request("POST", "/v1/drafts").header("Idempotency-Key", key);
        request.json(json!({"content": build_order(1)})).send()
    };
    let mut sql = app.store.connect_sql();
    let format_hours_ago =
        |hours| (Utc::now() - TimeDelta::hours(hours)).to_rfc3339_opts(SecondsFormat::Micros, true);
    for (key, hours) in [("old", 26), ("recent", 24)] {
        create(key).expect_status(201);
        let created_at = format_hours_ago(hours);
        let one_hour_ago = format_hours_ago(1);
        sql.execute(&format!(
            "UPDATE idempotency_records SET created_at = '{created_at}' WHERE created_at > '{one_hour_ago}'"
        ))
        .unwrap();
    }

    // Clean-up runs at start-up, and then every minute.
    app.server.stop();
    app.server.restart();
    wait_until("the old idempotency record is removed", || {
        (sql.count_rows("idempotency_records") == 1).then_some(())
    });
    assert!(create("recent").is_replay());
    assert!(!create("old").is_replay());
}
