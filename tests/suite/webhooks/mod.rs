//! An approved order is delivered at least once, always with the same webhook id.

mod crashes;
pub mod receiver;
mod retries;
mod scopes;
mod sending;
mod settings;

use serde_json::Value;

use crate::support::{App, Draft, TestStore, get_string, wait_until};

const SECRET: &str = "whsec_YSB0ZXN0IHNlY3JldCwgb2YgMzIgYnl0ZXMgaW4gYWxs";

pub fn configure_webhooks(store: TestStore, settings: &str) -> TestStore {
    store.with_file("erp.secret", format!("{SECRET}\n")).with_settings(settings)
}

fn start_app(settings: &str) -> App {
    App::start_with(configure_webhooks(TestStore::new(), settings))
}

fn restart_with_settings(app: &mut App, settings: &str) {
    app.server.stop();
    std::fs::write(app.store.path("settings.toml"), settings).unwrap();
    app.server.restart();
}

fn approve_new_draft(app: &App) -> Draft {
    let draft = app.create_draft();
    app.merchant.decide_draft(&draft, "approve").expect_status(200);
    draft
}

/// Waits until every delivery of `draft` is in `state`, and returns the delivery log.
#[track_caller]
fn wait_for_delivery_state(state: &str, app: &App, draft: &Draft) -> Value {
    wait_until(&format!("every delivery is {state}"), || {
        let log = app.admin.get(&draft.build_path("deliveries")).expect_status(200);
        let deliveries = log["deliveries"].as_array().unwrap();
        assert!(!deliveries.is_empty());
        deliveries.iter().all(|delivery| delivery["state"] == state).then_some(log)
    })
}

/// Waits until every delivery of `draft` is done, and returns the outcome of each attempt.
#[track_caller]
fn wait_for_outcomes(app: &App, draft: &Draft) -> Vec<String> {
    let log = wait_for_delivery_state("done", app, draft);
    log["items"].as_array().unwrap().iter().map(|attempt| get_string(&attempt["outcome"])).collect()
}
