//! `/metrics`, the probes, and the example alerts.

use std::collections::HashSet;

use serde_json::json;

use crate::support::{App, TestStore, build_order, get_string, wait_until};

/// Causes a takeover and two kinds of rejection. Returns the draft id.
fn generate_conflicts(app: &App) -> String {
    let draft = app.create_draft();
    let stale = app.agent_a.acquire_lease(&draft);
    app.agent_b.save_draft(&app.agent_b.take_over_lease(&stale), build_order(2)).expect_status(200);
    app.agent_a.save_draft(&stale, build_order(3)).expect_status(409);
    app.agent_a.save_draft(&stale, build_order(3)).expect_status(409);
    app.agent_a.request("PUT", &draft.path).json(build_order(3)).send().expect_status(428);
    draft.id
}

#[test]
fn metrics_count_requests_takeovers_and_rejections() {
    let app = App::start();
    generate_conflicts(&app);
    let put_labels = r#"method="PUT",route="/v1/drafts/{id}""#;
    for (series, count) in [
        (format!(r#"http_requests_total{{{put_labels},status="200"}}"#).as_str(), 1),
        (&format!(r#"http_requests_total{{{put_labels},status="409"}}"#), 2),
        (&format!("http_request_duration_seconds_count{{{put_labels}}}"), 4),
        (r#"takeovers_total{reason="forced"}"#, 1),
        (r#"rejections_total{reason="stale_token"}"#, 2),
        (r#"rejections_total{reason="token_required"}"#, 1),
        ("batch_size_count", 7),
        ("queue_depth", 0),
        ("in_progress_bytes", 0),
    ] {
        assert_eq!(app.server.read_metric(&format!("draftfence_{series}")), count, "{series}");
    }
}

#[test]
fn metrics_contain_no_client_supplied_values() {
    let app = App::start();
    let id = generate_conflicts(&app);
    app.agent_a.get("/Litware").expect_status(404);
    app.agent_a.request("LITWARE", "/v1/drafts").json(json!({})).send().expect_status(405);
    let number = get_string(&app.agent_a.get("/v1/drafts").items()[0]["number"]);

    let metrics = app.server.create_client("").get("/metrics").text();
    for private in ["acme", "agent-a", "Litware", "LITWARE", &id, &number] {
        assert!(!metrics.contains(private), "{private} in {metrics}");
    }
}

#[test]
fn example_alerts_use_existing_metrics() {
    let mut app = App::start_with(TestStore::sqlite());
    app.server.kill();
    app.server.restart();
    assert_eq!(app.server.read_metric(r#"draftfence_epoch_changes_total{reason="unsealed"}"#), 1);
    let metrics = app.server.create_client("").get("/metrics").text();
    let words = include_str!("../../config/alerts.yml")
        .split(|character: char| !character.is_alphanumeric() && character != '_');
    let names: Vec<_> = words.filter(|word| word.starts_with("draftfence_")).collect();
    assert!(names.len() > 5);
    for name in names {
        assert!(metrics.contains(&format!("\n{name}")), "{name} is not in {metrics}");
    }
}

#[test]
fn example_alert_names_are_unique() {
    let lines = include_str!("../../config/alerts.yml").lines();
    let names: Vec<_> = lines.filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(names.len() > 5);
    assert_eq!(names.iter().collect::<HashSet<_>>().len(), names.len(), "{names:?}");
}

#[test]
fn health_reflects_store_writability() {
    let app = App::start_with(TestStore::sqlite());
    let health = ["health", "--listen", &app.server.address()];
    assert_eq!(app.store.run_command(&health), "Ready.\n");
    let wildcard_address = app.server.address().replace("127.0.0.1", "0.0.0.0");
    assert_eq!(app.store.run_command(&["health", "--listen", &wildcard_address]), "Ready.\n");

    std::fs::remove_file(&app.store.database).unwrap();
    let unauthenticated = app.server.create_client("");
    wait_until("the server is not ready", || {
        (unauthenticated.get("/readyz").status == 503).then_some(())
    });
    assert!(app.store.run_failing_command(&health).contains("unavailable"));
    unauthenticated.get("/healthz").expect_status(200);
}
