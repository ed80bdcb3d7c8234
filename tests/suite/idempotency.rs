//! `Idempotency-Key`: a retry replays the first response and changes nothing.

use std::{thread, time::Duration};

use serde_json::json;

use crate::support::{App, Client, Draft, Grant, Response, build_order, run_in_parallel};

const IDEMPOTENCY_KEY: &str = "Idempotency-Key";

/// Sends concurrent duplicates of one request. On PostgreSQL they go to two instances.
fn send_concurrent_duplicates(
    app: &App,
    send: impl Fn(&Client) -> Response + Sync,
) -> Vec<Response> {
    let second_instance = app.store.is_postgres().then(|| app.store.start_server());
    let clients = [
        app.agent_a.clone(),
        app.agent_a.for_server(second_instance.as_ref().unwrap_or(&app.server)),
    ];
    let responses = run_in_parallel(8, |index| send(&clients[index % 2]));
    assert_eq!(responses.iter().filter(|response| !response.is_replay()).count(), 1);
    for response in &responses {
        assert_eq!((response.status, &response.json), (responses[0].status, &responses[0].json));
    }
    responses
}

#[test]
fn concurrent_duplicates_take_effect_once() {
    let app = App::start();
    let new_draft = json!({"content": build_order(1), "reference": "w01"});
    let created = send_concurrent_duplicates(&app, |client| {
        client
            .request("POST", "/v1/drafts")
            .header(IDEMPOTENCY_KEY, "k1")
            .json(new_draft.clone())
            .send()
    });
    let draft = Draft::from(&created[0].expect_status(201));
    let lease_path = draft.build_path("lease");

    let granted = send_concurrent_duplicates(&app, |client| {
        client.request("POST", &lease_path).header(IDEMPOTENCY_KEY, "k1").send()
    });
    let grant = Grant::from(&granted[0].expect_status(201));
    let saved = send_concurrent_duplicates(&app, |client| {
        client
            .build_fenced_request("PUT", "", &grant)
            .header(IDEMPOTENCY_KEY, "k1")
            .json(build_order(2))
            .send()
    });

    assert_eq!(saved[0].expect_status(200)["revision"], 2);
    assert_eq!(app.store.connect_sql().count_rows("draft_revisions"), 2);
    assert_eq!(app.list_event_kinds(&draft), ["created", "granted"]);
}

#[test]
fn retry_replays_after_takeover_and_crash() {
    let mut app = App::start();
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let save = |app: &App, key| {
        app.agent_a
            .build_fenced_request("PUT", "", &grant)
            .header(IDEMPOTENCY_KEY, key)
            .json(build_order(2))
            .send()
    };
    let first = save(&app, "k1");
    app.agent_b.save_draft(&app.agent_b.take_over_lease(&grant), build_order(3)).expect_status(200);
    app.server.kill();
    app.server.restart();

    let replay = save(&app, "\"k1\"");

    assert!(replay.is_replay() && !first.is_replay());
    assert_eq!(replay.expect_status(200), first.expect_status(200));
    assert_eq!(app.list_event_kinds(&grant.draft), ["created", "granted", "takeover/forced"]);
}

#[test]
fn acquire_replays_only_while_its_grant_is_active() {
    let app = App::start();
    let draft = app.create_draft();
    let acquire = || {
        app.agent_a.request("POST", &draft.build_path("lease")).header(IDEMPOTENCY_KEY, "k1").send()
    };
    let first = acquire().expect_status(201);
    let grant = Grant::from(&first);
    app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);

    assert_eq!(acquire().expect_status(201), first);
    app.agent_b.take_over_lease(&grant);
    acquire().expect_error(409, "grant_ended");
}

#[test]
fn idempotency_key_reuse_with_other_body_or_token_is_rejected() {
    let app = App::start();
    let first = app.agent_a.acquire_lease(&app.create_draft());
    let save = |client: &Client, grant, quantity| {
        client
            .build_fenced_request("PUT", "", grant)
            .header(IDEMPOTENCY_KEY, "k1")
            .json(build_order(quantity))
            .send()
    };
    save(&app.agent_a, &first, 2).expect_status(200);

    save(&app.agent_a, &first, 3).expect_error(422, "idempotency_key_reused");
    let second = app.agent_a.take_over_lease(&first);
    save(&app.agent_a, &second, 2).expect_error(422, "idempotency_key_reused");

    let other_draft_grant = app.agent_a.acquire_lease(&app.create_draft());
    assert_eq!(
        save(&app.agent_a, &other_draft_grant, 3).expect_status(200)["revision"],
        2,
        "an idempotency key is scoped to the draft"
    );
    assert_eq!(
        save(&app.agent_b, &second, 3).expect_status(200)["revision"],
        3,
        "an idempotency key is scoped to the API key"
    );
}

#[test]
fn rejected_request_leaves_no_idempotency_record() {
    let app = App::start();
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let acquire = || {
        app.agent_b
            .request("POST", &grant.draft.build_path("lease"))
            .header(IDEMPOTENCY_KEY, "k1")
            .send()
    };
    acquire().expect_error(409, "lease_held");
    app.agent_a.release_lease(&grant).expect_status(204);

    let response = acquire();

    assert!(response.status == 201 && !response.is_replay());
}

#[test]
fn revoked_api_key_gets_no_replay() {
    let app = App::start();
    let create = || {
        app.agent_a
            .request("POST", "/v1/drafts")
            .header(IDEMPOTENCY_KEY, "k1")
            .json(json!({"content": build_order(1)}))
            .send()
    };
    create().expect_status(201);

    app.admin.request("DELETE", "/v1/keys/agent-a").send().expect_status(204);

    create().expect_error(401, "unauthenticated");
}

#[test]
fn create_interrupted_before_commit_can_be_retried() {
    let mut app = App::start();
    let agent = app.agent_a.clone();
    let create = || {
        agent
            .request("POST", "/v1/drafts")
            .header(IDEMPOTENCY_KEY, "k1")
            .json(json!({"content": build_order(1)}))
            .try_send()
    };
    let mut blocker = app.store.connect_sql();
    let lock = if app.store.is_postgres() { "BEGIN; LOCK audit_events" } else { "BEGIN IMMEDIATE" };
    blocker.execute(lock).unwrap();
    thread::scope(|scope| {
        let interrupted = scope.spawn(create);
        thread::sleep(Duration::from_millis(500));
        app.server.kill();
        assert!(interrupted.join().unwrap().is_err());
    });
    blocker.execute("ROLLBACK").unwrap();
    app.server.restart();

    let response = create().unwrap();

    assert!(response.status == 201 && !response.is_replay());
    assert_eq!(app.store.connect_sql().count_rows("drafts"), 1);
}

#[test]
fn replayed_revoke_does_not_end_a_later_grant() {
    let app = App::start();
    let draft = app.create_draft();
    let revoke = || {
        app.merchant
            .request("DELETE", &draft.build_path("lease"))
            .header(IDEMPOTENCY_KEY, "k1")
            .send()
    };
    revoke().expect_status(204);
    let grant = app.agent_a.acquire_lease(&draft);

    assert!(revoke().is_replay());

    app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);
}
