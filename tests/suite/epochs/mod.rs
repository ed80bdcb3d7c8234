//! A store that may have been rolled back rejects every earlier token, without operator action.

mod postgres;
mod sqlite;

use serde_json::json;

use crate::support::{App, Draft, Grant, assert_fields, build_order, get_string};

/// Acquires a lease on `draft`, and saves one revision with it.
fn acquire_and_save(app: &App, draft: &Draft) -> Grant {
    let grant = app.agent_a.acquire_lease(draft);
    app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);
    grant
}

fn list_epoch_reasons(app: &App) -> Vec<String> {
    let events = app.analyst.get("/v1/audit?kind=epoch_started").items();
    events.iter().map(|event| get_string(&event["reason"])).collect()
}

#[track_caller]
fn assert_epoch_continues(app: &App, grant: &Grant) {
    app.agent_a.save_draft(grant, build_order(3)).expect_status(200);
    app.agent_b.post(&grant.draft.build_path("lease"), json!({})).expect_error(409, "lease_held");
    assert_eq!(list_epoch_reasons(app), ["first"]);
}

/// `latest` is the last grant issued before the epoch ended, even if the store has lost it.
#[track_caller]
fn assert_epoch_ended(app: &App, latest: &Grant, reason: &str) {
    app.agent_a.save_draft(latest, build_order(480)).expect_error(409, "epoch_ended");
    app.agent_a.renew_lease(latest).expect_error(409, "epoch_ended");
    assert_fields(&app.merchant.read_draft(&latest.draft), json!({"lease": null}));

    let next = app.agent_b.acquire_lease(&latest.draft);
    assert!(next.generation > latest.generation, "{next:?} after {latest:?}");
    app.agent_b.save_draft(&next, build_order(48)).expect_status(200);
    app.agent_a.save_draft(latest, build_order(480)).expect_error(409, "epoch_ended");
    assert_eq!(list_epoch_reasons(app), ["first", reason]);
    app.store.run_command(&["verify"]);
}

#[test]
fn clean_restart_keeps_the_epoch() {
    let mut app = App::start();
    let grant = acquire_and_save(&app, &app.create_draft());

    app.server.stop();
    app.server.restart();

    assert_epoch_continues(&app, &grant);
}

#[test]
fn commands_on_stopped_store_keep_the_epoch() {
    let mut app = App::start();
    let grant = acquire_and_save(&app, &app.create_draft());
    app.store.run_command(&["key", "create", "--name", "while-serving", "--role", "analyst"]);
    app.server.stop();

    app.store.run_command(&["key", "create", "--name", "late", "--role", "analyst"]);
    app.store.run_failing_command(&["key", "create", "--name", "late", "--role", "analyst"]);
    for command in [&["key", "revoke", "late"][..], &["key", "list"], &["migrate"], &["verify"]] {
        app.store.run_command(command);
    }
    app.server.restart();

    assert_epoch_continues(&app, &grant);
}

#[test]
fn server_crash_ends_the_epoch_only_on_sqlite() {
    let mut app = App::start();
    let grant = acquire_and_save(&app, &app.create_draft());

    app.server.kill();
    app.server.restart();

    assert_eq!(app.merchant.read_draft(&grant.draft)["revision"], 2);
    if app.store.is_postgres() {
        return assert_epoch_continues(&app, &grant);
    }
    assert_epoch_ended(&app, &grant, "unsealed");
    let log = app.server.read_log();
    assert!(log.contains("the server crashed") && log.contains("\"agent-a\""), "{log}");
}

#[test]
fn epoch_new_works_while_serving() {
    let app = App::start();
    let grant = acquire_and_save(&app, &app.create_draft());

    let output = app.store.run_command(&["epoch", "new"]);

    assert!(
        output.contains(&get_string(&app.merchant.read_draft(&grant.draft)["epoch"])),
        "{output}"
    );
    assert_epoch_ended(&app, &grant, "manual");
    assert!(app.list_event_kinds(&grant.draft).contains(&"takeover/new_epoch".to_owned()));
    assert_eq!(
        app.store.connect_sql().count_rows("(SELECT DISTINCT secret FROM epoch_secrets) AS keys"),
        2
    );
}

#[test]
fn epoch_new_on_stopped_store_requeues_leased_drafts() {
    let mut app = App::start();
    let grant = acquire_and_save(&app, &app.create_draft());
    app.server.stop();

    app.store.run_command(&["epoch", "new"]);
    app.server.restart();

    let claimed = Grant::from(&app.agent_b.post("/v1/leases", json!({})).expect_status(201));
    app.agent_b.release_lease(&claimed).expect_status(204);
    assert_epoch_ended(&app, &grant, "manual");
}

#[test]
fn replayed_acquire_does_not_restore_grant_of_ended_epoch() {
    let app = App::start();
    let path = app.create_draft().build_path("lease");
    let acquire = || app.agent_a.request("POST", &path).header("Idempotency-Key", "k1").send();
    acquire().expect_status(201);

    app.store.run_command(&["epoch", "new"]);

    acquire().expect_error(409, "grant_ended");
}
