//! The server is killed at each step of a delivery.

use std::{collections::HashSet, fs};

use super::{
    approve_new_draft, configure_webhooks,
    receiver::{MockResponse::*, Receiver},
    start_app, wait_for_delivery_state, wait_for_outcomes,
};
use crate::support::{App, TestStore, wait_until};

#[track_caller]
fn assert_one_message(erp: &Receiver) {
    let received = erp.list_requests();
    assert_eq!(
        received.iter().map(|request| (request.id(), &request.body)).collect::<HashSet<_>>().len(),
        1
    );
}

/// Makes every `operation` (INSERT or UPDATE) on `delivery_attempts` fail, which blocks a delivery
/// at that step.
fn create_failing_trigger(app: &App, operation: &str) {
    let action = match app.store.is_postgres() {
        true => "FOR EACH ROW EXECUTE FUNCTION refuse_change()",
        false => "BEGIN SELECT RAISE(ABORT, 'append-only'); END",
    };
    let trigger =
        format!("CREATE TRIGGER fail_write BEFORE {operation} ON delivery_attempts {action}");
    app.store.connect_sql().execute(&trigger).unwrap();
}

fn crash_after_trigger_fails(app: &mut App) {
    wait_until("the trigger fails a write", || {
        app.server.read_log().contains("append-only").then_some(())
    });
    app.server.kill();
    let table_clause = if app.store.is_postgres() { "ON delivery_attempts" } else { "" };
    app.store.connect_sql().execute(&format!("DROP TRIGGER fail_write {table_clause}")).unwrap();
    app.server.restart();
}

#[test]
fn crash_before_first_attempt_delivers_once() {
    let erp = Receiver::start(&[Status(200)]);
    let mut app = start_app(&erp.format_settings("erp"));
    create_failing_trigger(&app, "INSERT");
    let draft = approve_new_draft(&app);

    crash_after_trigger_fails(&mut app);

    assert_eq!(wait_for_outcomes(&app, &draft), ["delivered"]);
    assert_eq!(erp.list_requests().len(), 1);
}

#[test]
fn crash_during_request_redelivers_same_message() {
    let erp = Receiver::start(&[Hang, Status(200)]);
    let mut app = start_app(&erp.format_settings("erp"));
    let draft = approve_new_draft(&app);
    erp.wait_for_requests(1);

    app.server.kill();
    app.server.restart();

    assert_eq!(wait_for_outcomes(&app, &draft), ["unknown", "delivered"]);
    assert_one_message(&erp);
}

#[test]
fn crash_before_recording_response_redelivers_same_message() {
    let erp = Receiver::start(&[Status(200)]);
    let mut app = start_app(&erp.format_settings("erp"));
    create_failing_trigger(&app, "UPDATE");
    let draft = approve_new_draft(&app);

    crash_after_trigger_fails(&mut app);

    assert_eq!(wait_for_outcomes(&app, &draft), ["unknown", "delivered"]);
    assert_eq!(erp.list_requests().len(), 2);
    assert_one_message(&erp);
}

#[test]
fn crashes_between_and_after_attempts_keep_outcomes() {
    let erp = Receiver::start(&[Status(500)]);
    let mut app = start_app(&erp.format_settings("erp"));
    let draft = approve_new_draft(&app);
    erp.wait_for_requests(1);
    wait_for_delivery_state("pending", &app, &draft);

    app.server.kill();
    erp.set_responses(&[Status(200)]);
    app.server.restart();
    let outcomes = wait_for_outcomes(&app, &draft);
    assert_one_message(&erp);
    app.server.kill();
    app.server.restart();
    wait_for_delivery_state("done", &app, &approve_new_draft(&app));

    assert_eq!(outcomes[0], "refused");
    assert_eq!(wait_for_outcomes(&app, &draft), outcomes);
}

#[test]
fn approval_rolls_back_if_delivery_cannot_be_queued() {
    let erp = Receiver::start(&[Status(200)]);
    let app = start_app(&erp.format_settings("erp"));
    let draft = app.create_draft();
    app.store
        .connect_sql()
        .execute("ALTER TABLE deliveries RENAME COLUMN payload TO gone")
        .unwrap();

    app.merchant.decide_draft(&draft, "approve").expect_status(500);

    assert_eq!(app.merchant.read_draft(&draft)["status"], "open");
}

#[test]
fn approval_repeated_after_restore_has_same_webhook_id() {
    let erp = Receiver::start(&[Status(200)]);
    let mut app =
        App::start_with(configure_webhooks(TestStore::sqlite(), &erp.format_settings("erp")));
    let draft = app.create_draft();
    app.store.run_command(&["backup", "backup.db"]);
    app.merchant.decide_draft(&draft, "approve").expect_status(200);
    wait_for_delivery_state("done", &app, &draft);
    app.server.stop();
    fs::copy(app.store.path("backup.db"), &app.store.database).unwrap();
    app.server.restart();

    app.merchant.decide_draft(&draft, "approve").expect_status(200);

    let received = erp.wait_for_requests(2);
    assert_eq!(received[0].id(), received[1].id());
}
