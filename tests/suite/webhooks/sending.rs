//! Webhook payloads, signatures and recipients.

use std::{collections::HashSet, path::Path, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;

use super::{
    SECRET, approve_new_draft, configure_webhooks,
    receiver::{MockResponse::*, Receiver},
    start_app, wait_for_outcomes,
};
use crate::support::{
    App, Server, TestStore, build_order, get_string, run_in_parallel, wait_until,
};

#[test]
fn approval_and_cancellation_are_signed_and_match_the_api() {
    let erp = Receiver::start(&[Status(204)]);
    let other = Receiver::start(&[Status(200)]);
    let app = start_app(&format!(
        "{}{}merchant = 'globex'",
        erp.format_settings("erp"),
        other.format_settings("other")
    ));
    app.merchant.decide_draft(&app.create_draft(), "decline").expect_status(200);
    let draft = app.create_draft();

    let approved = app.merchant.decide_draft(&draft, "approve").expect_status(200);
    let cancelled = app.merchant.decide_draft(&draft, "cancel").expect_status(200);

    assert_eq!(wait_for_outcomes(&app, &draft), ["delivered", "delivered"]);
    let received = erp.list_requests();
    let expected = [("draft.approved", approved), ("draft.cancelled", cancelled)]
        .map(|(kind, data)| json!({"type": kind, "timestamp": data["updated_at"], "data": data}));
    assert_eq!(received.iter().map(|request| request.json()).collect::<Vec<_>>(), expected);
    assert_ne!(received[0].id(), received[1].id());
    for message in received {
        let key = STANDARD.decode(&SECRET["whsec_".len()..]).unwrap();
        let signed = [message.id(), &message.headers["webhook-timestamp"], &message.body].join(".");
        let signature = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(signed);
        let signature = STANDARD.encode(signature.finalize().into_bytes());
        assert_eq!(message.headers["webhook-signature"], format!("v1,{signature}"));
    }
    assert!(other.list_requests().is_empty());
    assert_eq!(app.list_event_kinds(&draft).iter().filter(|kind| *kind == "delivered").count(), 2);
}

#[test]
#[ignore = "needs Python, and installs standardwebhooks from PyPI"]
fn standard_webhooks_library_verifies_old_and_new_secrets() {
    const NEW_SECRET: &str = "whsec_dGhlIHNlY3JldCB0aGF0IHJlcGxhY2VzIGl0IQ==";
    const VERIFY_SCRIPT: &str = "import json, sys; from standardwebhooks import Webhook
print(Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))['type'])";
    let venv_directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("standardwebhooks");
    let build_python_command = || Command::new(venv_directory.join("bin/python"));
    assert!(
        Command::new("python3")
            .args(["-m", "venv"])
            .arg(&venv_directory)
            .status()
            .unwrap()
            .success()
    );
    let install = ["-m", "pip", "install", "--quiet", "--no-deps", "standardwebhooks==1.0.0"];
    assert!(build_python_command().args(install).status().unwrap().success());
    let erp = Receiver::start(&[Status(200)]);
    let store = configure_webhooks(TestStore::new(), &erp.format_settings("erp"));
    let app =
        App::start_with(store.with_file("erp.secret", format!("{SECRET}\r\n{NEW_SECRET}\r\n")));
    let mut content = build_order(48);
    content["supplier"] = json!("Caf\u{e9} \u{6771}\u{4eac}");
    app.merchant
        .decide_draft(&app.agent_a.create_draft(json!({"content": content})), "approve")
        .expect_status(200);

    let message = &erp.wait_for_requests(1)[0];
    let verify = |secret: &str, body: &str| {
        let headers = json!(message.headers).to_string();
        let output = build_python_command()
            .args(["-X", "utf8", "-c", VERIFY_SCRIPT, secret, body, &headers])
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };

    assert_eq!(verify(SECRET, &message.body), "draft.approved\n");
    assert_eq!(verify(NEW_SECRET, &message.body), "draft.approved\n");
    assert!(
        verify(SECRET, &message.body.replace("\"48\"", "\"480\""))
            .contains("No matching signature")
    );
}

#[test]
fn dates_are_independent_of_server_time_zone() {
    let erp = Receiver::start(&[Status(200)]);
    let store = configure_webhooks(TestStore::new(), &erp.format_settings("erp"));
    let mut serve = store.build_command(&["serve", "--listen", "127.0.0.1:0"]);
    serve.env("TZ", "Australia/Sydney").env("PGTZ", "Australia/Sydney");
    let server = Server::start(serve);
    let admin = server.create_client(server.initial_admin_key.as_ref().unwrap());
    let mut content = build_order(48);
    content["expected_on"] = json!("2027-02-01");

    let draft = admin.create_draft(json!({"content": content, "merchant": "acme"}));
    admin.decide_draft(&draft, "approve").expect_status(200);

    let message = erp.wait_for_requests(1)[0].json();
    assert_eq!(message["data"]["content"]["expected_on"], "2027-02-01");
    assert!(get_string(&message["timestamp"]).ends_with('Z'));
}

#[test]
fn unresponsive_webhook_does_not_block_others_across_instances() {
    let unresponsive = Receiver::start(&[Hang]);
    let erp = Receiver::start(&[Status(200)]);
    let app =
        start_app(&(unresponsive.format_settings("a-unresponsive") + &erp.format_settings("erp")));
    let _second_instance = app.store.is_postgres().then(|| app.store.start_server());

    run_in_parallel(5, |_| {
        for _ in 0..10 {
            approve_new_draft(&app);
        }
    });

    let mut sql = app.store.connect_sql();
    let check_all_done = || (sql.count_rows("deliveries WHERE state = 'done'") == 50).then_some(());
    wait_until("all 50 are delivered", check_all_done);
    let received = erp.list_requests();
    let ids: HashSet<_> = received.iter().map(|message| message.id()).collect();
    assert_eq!((received.len(), ids.len()), (50, 50));
    // With a shared queue, most first attempts to the unresponsive receiver would have timed out by
    // now.
    assert!(sql.count_rows("audit_events WHERE kind = 'delivery_failed'") <= 32);
    unresponsive.wait_for_requests(1);
}
