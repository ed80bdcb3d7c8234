//! Audit log exports as CSV and NDJSON.

use std::io::Read;

use serde_json::{Value, json};

use super::{insert_synthetic_events, read_feed};
use crate::support::{App, build_order, get_string};

#[test]
fn csv_and_ndjson_match_the_feed() {
    let app = App::start();
    // Spans several pages. NDJSON pages also reach their byte limit before their row limit.
    insert_synthetic_events(&app, 8500, "Said \"no\",\nthen left; caf\u{e9}");
    let stale = app.agent_a.acquire_lease(&app.create_draft());
    app.agent_b.take_over_lease(&stale);
    app.agent_a.save_draft(&stale, build_order(480)).expect_status(409);
    let feed = read_feed(&app.analyst, "limit=1000", &mut None);

    let ndjson = app.analyst.get("/v1/audit?format=ndjson").text();
    let lines: Vec<Value> =
        ndjson.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines == feed && feed.len() == 8504);

    let file = app.analyst.get("/v1/audit?format=csv");
    let mut reader = csv::Reader::from_reader(&file.bytes[..]);
    let column_names = reader.headers().unwrap().clone();
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), column_names.len()), (feed.len(), feed[0].as_object().unwrap().len()));
    for (row, event) in rows.iter().zip(&feed) {
        for (name, cell) in column_names.iter().zip(row) {
            let expected = match event.get(name).unwrap() {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                number => number.to_string(),
            };
            assert_eq!(cell, expected, "{name}");
        }
    }

    let draft = app.create_draft();
    let cursor = file.header("next-cursor").unwrap();
    let later_events = app.analyst.get(&format!("/v1/audit?format=ndjson&cursor={cursor}"));
    assert_eq!(get_string(&later_events["draft_id"]), draft.id);
}

#[test]
fn csv_escapes_formulas_in_client_text() {
    let app = App::start();
    app.agent_a.acquire_lease_with(&app.create_draft(), json!({"holder": "=1+1"}));
    app.agent_a.acquire_lease_with(&app.create_draft(), json!({"holder": "a;=2+2"}));

    let file = app.analyst.get("/v1/audit?format=csv&kind=granted").text();

    assert!(file.contains(",'=1+1,") && file.contains(",\"a;=2+2\","), "{file}");
}

#[test]
fn export_does_not_block_writes_and_marks_truncation() {
    let app = App::start();
    // Far larger than the socket buffers.
    insert_synthetic_events(&app, 12_000, &"x".repeat(2500));
    let mut response = app.analyst.request("GET", "/v1/audit?format=csv").0.send().unwrap();
    response.read_exact(&mut [0; 10_000]).unwrap();

    app.create_draft();
    app.admin.request("DELETE", "/v1/keys/analyst").send().expect_status(204);

    let mut rest = Vec::new();
    assert!(response.read_to_end(&mut rest).is_err());
    let rest = String::from_utf8(rest).unwrap();
    assert!(rest.lines().last().unwrap().starts_with("\"INCOMPLETE"));
}
