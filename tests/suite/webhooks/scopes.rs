//! Which webhooks a message is queued for, when settings change or differ between instances.

use std::fs;

use serde_json::json;

use super::{
    approve_new_draft, configure_webhooks,
    receiver::{MockResponse::*, Receiver},
    restart_with_settings, start_app, wait_for_delivery_state, wait_for_outcomes,
};
use crate::support::{App, Draft, TestStore, build_order};

const ONLY_ACME: &str = "merchant = 'acme'\n";

fn approve_draft_for(app: &App, merchant: &str) -> Draft {
    let draft = app.admin.create_draft(json!({"content": build_order(1), "merchant": merchant}));
    app.admin.decide_draft(&draft, "approve").expect_status(200);
    draft
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_narrower_instance_does_not_block_other_instances_messages() {
    let erp = Receiver::start(&[Status(200)]);
    let app =
        App::start_with(configure_webhooks(TestStore::postgres(), &erp.format_settings("erp")));
    fs::write(app.store.path("settings.toml"), erp.format_settings("erp") + ONLY_ACME).unwrap();
    app.store.start_server().stop();

    let draft = approve_draft_for(&app, "globex");

    assert_eq!(wait_for_outcomes(&app, &draft), ["delivered"]);
}

#[test]
fn narrower_scope_keeps_other_messages_queued() {
    let erp = Receiver::start(&[Status(200)]);
    let mut app = start_app(&erp.format_settings("erp"));
    restart_with_settings(&mut app, &(erp.format_settings("erp") + ONLY_ACME));

    let [globex_order, acme_order] =
        ["globex", "acme"].map(|merchant| approve_draft_for(&app, merchant));

    wait_for_delivery_state("done", &app, &acme_order);
    wait_for_delivery_state("pending", &app, &globex_order);
    assert_eq!(erp.list_requests().len(), 1);
    assert!(app.server.read_log().contains("draftfence webhook restrict"));
    restart_with_settings(&mut app, &erp.format_settings("erp"));
    assert_eq!(wait_for_outcomes(&app, &globex_order), ["delivered"]);
}

#[test]
fn restrict_drops_and_stops_queueing_other_merchants_messages() {
    let erp = Receiver::start(&[Status(200)]);
    let mut app = start_app(&(erp.format_settings("erp") + "merchant = 'globex'"));
    restart_with_settings(&mut app, &(erp.format_settings("erp") + ONLY_ACME));
    let [globex_order, _] = ["globex", "initech"].map(|merchant| approve_draft_for(&app, merchant));
    assert_eq!(app.store.run_command(&["webhook", "list"]), "erp\tacme\nerp\tglobex\n");

    let output = app.store.run_command(&["webhook", "restrict", "erp", "--merchant", "acme"]);

    assert!(output.contains("dropped: 1"), "{output}");
    app.admin.request("POST", &globex_order.build_path("deliveries")).send().expect_status(200);
    wait_for_delivery_state("dropped", &app, &globex_order);
    approve_draft_for(&app, "globex");
    wait_for_delivery_state("done", &app, &approve_draft_for(&app, "acme"));
    assert_eq!(app.store.connect_sql().count_rows("deliveries"), 2);
    let error =
        app.store.run_failing_command(&["webhook", "restrict", "other", "--merchant", "acme"]);
    assert!(error.contains("no webhook"), "{error}");
    assert_eq!(app.store.run_command(&["webhook", "list"]), "erp\tacme\n");
}

/// Delivers an approved order to `erp`, then restarts the server with `archive` configured too.
fn deliver_order_then_add_webhook(erp: &Receiver, archive: &Receiver) -> (App, Draft) {
    let mut app = start_app(&erp.format_settings("erp"));
    let draft = approve_new_draft(&app);
    wait_for_delivery_state("done", &app, &draft);
    restart_with_settings(
        &mut app,
        &(erp.format_settings("erp") + &archive.format_settings("archive")),
    );
    (app, draft)
}

#[test]
fn retry_queues_only_the_missing_approval() {
    let [erp, archive] = [(); 2].map(|()| Receiver::start(&[Status(200)]));
    let (app, draft) = deliver_order_then_add_webhook(&erp, &archive);

    app.admin.request("POST", &draft.build_path("deliveries")).send().expect_status(200);

    assert_eq!(wait_for_outcomes(&app, &draft), ["delivered", "delivered"]);
    let ([first], [archived]) = (&erp.list_requests()[..], &archive.list_requests()[..]) else {
        panic!("each receiver should have one message")
    };
    assert_eq!((first.id(), &first.body), (archived.id(), &archived.body));
}

#[test]
fn webhook_added_after_approval_gets_no_cancellation() {
    let [erp, archive] = [(); 2].map(|()| Receiver::start(&[Status(200)]));
    let (app, draft) = deliver_order_then_add_webhook(&erp, &archive);

    app.merchant.decide_draft(&draft, "cancel").expect_status(200);
    app.admin.request("POST", &draft.build_path("deliveries")).send().expect_status(200);

    wait_for_delivery_state("done", &app, &draft);
    assert_eq!(erp.list_requests()[1].json()["type"], "draft.cancelled");
    assert_eq!(app.store.connect_sql().count_rows("deliveries WHERE webhook = 'archive'"), 0);
}
