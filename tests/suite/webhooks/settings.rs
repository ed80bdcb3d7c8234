//! Webhook secrets, and servers with different webhook settings.

use std::{path::Path, thread, time::Duration};

use super::{
    SECRET, approve_new_draft, configure_webhooks,
    receiver::{MockResponse::*, Receiver},
    restart_with_settings, start_app, wait_for_delivery_state, wait_for_outcomes,
};
use crate::support::{App, TestStore};

#[test]
fn invalid_secret_or_url_fails_startup_without_echoing_it() {
    let valid = Receiver::start(&[Status(200)]).format_settings("erp");
    for (settings, secret, cause) in [
        (valid.clone(), "hunter2hunter2hunter2hunter2hunter2", "must be whsec_"),
        (valid.clone(), "whsec_hunter2!hunter2!hunter2!hunter2!", "base64"),
        (valid.clone(), "whsec_hunter2A", "24 bytes"),
        (valid.clone(), "\n", "empty"),
        (valid.replace("erp.secret", "lost.secret"), SECRET, "lost.secret"),
        (valid.replace("http://", "ftp://erp:hunter2@"), SECRET, "`url` must be"),
        (valid.repeat(2), SECRET, "two webhooks"),
    ] {
        let store = TestStore::sqlite().with_settings(&settings).with_file("erp.secret", secret);

        let error = store.run_failing_command(&["serve", "--listen", "127.0.0.1:0"]);

        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        assert!(!Path::new(&store.database).exists());
    }
}

#[test]
fn url_credentials_are_sent_only_to_the_receiver() {
    let erp = Receiver::start(&[Disconnect, Status(200)]);
    let settings = erp.format_settings("erp").replace("//", "//erp:hunter2@");
    let app = start_app(&settings.replace("/orders", "/hunter2?token=hunter2"));

    let draft = approve_new_draft(&app);

    let api_output =
        format!("{}{:?}", wait_for_delivery_state("done", &app, &draft), app.list_events(&draft));
    assert!(app.server.read_log().contains("attempt 1"));
    for text in [api_output, app.server.read_log()] {
        assert!(!text.contains("hunter2") && !text.contains(&SECRET[6..]), "{text}");
    }
    assert_eq!(erp.list_requests()[0].headers["authorization"], "Basic ZXJwOmh1bnRlcjI=");
}

#[test]
fn unconfigured_webhook_keeps_messages_until_removed() {
    let erp = Receiver::start(&[Status(200)]);
    let mut app = start_app(&erp.format_settings("erp"));
    restart_with_settings(&mut app, "");
    let retained = approve_new_draft(&app);
    assert!(app.server.read_log().contains("draftfence webhook remove"));
    restart_with_settings(&mut app, &erp.format_settings("erp"));
    assert_eq!(wait_for_outcomes(&app, &retained), ["delivered"]);

    restart_with_settings(&mut app, "");
    let dropped = approve_new_draft(&app);
    assert_eq!(app.store.run_command(&["webhook", "list"]), "erp\t(all merchants)\n");
    assert!(app.store.run_command(&["webhook", "remove", "erp"]).contains("dropped: 1"));

    wait_for_delivery_state("dropped", &app, &dropped);
    approve_new_draft(&app);
    assert_eq!(app.store.connect_sql().count_rows("deliveries"), 2);
    assert!(app.store.run_failing_command(&["webhook", "remove", "erp"]).contains("no webhook"));

    restart_with_settings(&mut app, &erp.format_settings("erp"));
    app.merchant.decide_draft(&dropped, "cancel").expect_status(200);
    crate::support::wait_until("the cancellation is delivered", || {
        (app.admin.get(&dropped.build_path("deliveries"))["deliveries"][1]["state"] == "done")
            .then_some(())
    });
    let retried =
        app.admin.request("POST", &dropped.build_path("deliveries")).send().expect_status(200);
    assert_eq!(
        retried["deliveries"][0]["state"], "dropped",
        "an approval must not be sent after its cancellation"
    );
}

#[test]
fn idle_server_commits_nothing() {
    let erp = Receiver::start(&[Status(200)]);
    let app = App::start_with(configure_webhooks(TestStore::sqlite(), &erp.format_settings("erp")));
    wait_for_delivery_state("done", &app, &approve_new_draft(&app));
    let read_commit_count =
        || app.store.connect_sql().query_rows("SELECT commits FROM store_state");
    let before = read_commit_count();

    thread::sleep(Duration::from_millis(1500));

    assert_eq!(read_commit_count(), before);
}
