//! A decision applies to exactly the revision in `If-Match`.

use serde_json::{Value, json};

use super::{collect_field, create_draft_with_lines};
use crate::support::{
    App, Draft, assert_fields, build_order, build_order_with_lines, get_string, run_in_parallel,
};

fn build_decision_item(app: &App, draft: &Draft, decision: &str) -> Value {
    json!({"id": draft.id, "etag": app.admin.read_draft(draft)["etag"], "decision": decision})
}

#[test]
fn each_status_allows_only_its_transitions() {
    let app = App::start();
    let undecided = [Some("approved"), Some("declined"), Some("open"), None];
    let cases: [(&[&str], _); 5] = [
        (&[], undecided),
        (&["return"], undecided),
        (&["approve"], [None, None, None, Some("cancelled")]),
        (&["decline"], [None; 4]),
        (&["approve", "cancel"], [None; 4]),
    ];
    for (earlier_decisions, outcomes) in cases {
        for (decision, status) in ["approve", "decline", "return", "cancel"].iter().zip(outcomes) {
            let draft = app.create_draft();
            app.agent_a.acquire_lease(&draft);
            for earlier_decision in earlier_decisions {
                app.merchant.decide_draft(&draft, earlier_decision).expect_status(200);
            }
            let response = app.merchant.decide_draft(&draft, decision);
            match status {
                Some(status) => assert_fields(
                    &response.expect_status(200),
                    json!({"status": status, "lease": null}),
                ),
                None => drop(response.expect_error(409, "draft_not_open")),
            }
        }
    }
}

#[test]
fn outdated_or_missing_etag_blocks_decision_and_edit() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease(&draft);
    let requests = [("decision", json!({"decision": "approve"})), ("edits", build_order(5))];
    let outdated_etag = get_string(&app.merchant.read_draft(&draft)["etag"]);
    app.agent_a.save_draft(&grant, build_order(480)).expect_status(200);

    for (path, body) in requests {
        let request = || app.merchant.request("POST", &draft.build_path(path)).json(body.clone());
        request().header("If-Match", &outdated_etag).send().expect_error(412, "revision_mismatch");
        request().header("If-Match", "*").send().expect_error(428, "revision_required");
        request().send().expect_error(428, "revision_required");
    }
    app.agent_a.renew_lease(&grant).expect_status(200);
}

#[test]
fn approved_revision_is_immutable() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease(&draft);
    app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);
    app.agent_a.save_draft(&grant, build_order(3)).expect_status(200);
    let approved = app.merchant.decide_draft(&draft, "approve").expect_status(200);

    let file = app
        .merchant
        .build_if_match_request("POST", "/edits", &draft)
        .body("text/csv", "sku,qty\nA,1");
    for response in [
        app.agent_a.save_draft(&grant, build_order(480)),
        app.merchant.edit_draft(&draft, build_order(480)),
        file.send(),
        app.merchant.build_if_match_request("DELETE", "", &draft).send(),
        app.agent_a.build_fenced_request("DELETE", "", &grant).send(),
        app.agent_b.post(&draft.build_path("lease"), json!({})),
    ] {
        response.expect_error(409, "draft_not_open");
    }
    assert_eq!(approved["revision"], 3);
    assert_eq!(app.merchant.read_draft(&draft), approved);
}

#[test]
fn only_one_concurrent_decision_succeeds() {
    let app = App::start();
    let draft = app.create_draft();
    let etag = get_string(&app.merchant.read_draft(&draft)["etag"]);

    let mut statuses = run_in_parallel(4, |index| {
        let body = json!({"decision": (["approve", "decline"][index % 2])});
        let request = app.merchant.request("POST", &draft.build_path("decision"));
        request.header("If-Match", &etag).json(body).send().status
    });

    statuses.sort_unstable();
    assert_eq!((statuses, app.list_event_kinds(&draft).len()), (vec![200, 409, 409, 409], 2));
}

#[test]
fn empty_draft_can_be_declined_but_not_approved_or_created_by_edit() {
    let app = App::start();
    let empty = create_draft_with_lines(&app.agent_a, json!([]));
    assert_eq!(app.merchant.decide_draft(&empty, "approve").get_error_pointers(), ["/lines"]);
    assert_eq!(
        app.merchant
            .edit_draft(&app.create_draft(), build_order_with_lines(json!([])))
            .get_error_pointers(),
        ["/lines"]
    );
    app.merchant.decide_draft(&empty, "decline").expect_status(200);
}

#[test]
fn return_comment_reaches_the_next_agent() {
    let app = App::start();
    let draft = app.create_draft();
    let edited = app.merchant.edit_draft(&draft, build_order(2)).expect_status(200);
    assert_fields(&edited, json!({"status": "submitted", "revision": 2, "feedback": null}));
    app.agent_a.post(&draft.build_path("lease"), json!({})).expect_error(409, "draft_not_open");
    let body = json!({"decision": "return", "comment": "Add the blue ones"});
    app.merchant
        .build_if_match_request("POST", "/decision", &draft)
        .json(body)
        .send()
        .expect_status(200);

    let claimed = app.agent_b.post("/v1/leases", json!({})).expect_status(201);

    assert_eq!(claimed["draft"]["feedback"], "Add the blue ones");
    assert_eq!(
        app.merchant.decide_draft(&draft, "approve").expect_status(200)["feedback"],
        Value::Null
    );
    assert_eq!(
        app.list_event_kinds(&draft),
        ["created", "edited", "returned", "granted", "approved"]
    );
    assert_eq!(app.list_events(&draft)[2]["detail"], "Add the blue ones");
}

#[test]
fn bulk_decision_items_succeed_or_fail_independently() {
    let app = App::start();
    let [valid, changed, without_etag] = [(); 3].map(|()| app.create_draft());
    let other_tenant_draft =
        app.admin.create_draft(json!({"merchant": "other", "content": build_order(1)}));
    let items = json!([
        build_decision_item(&app, &valid, "approve"),
        build_decision_item(&app, &changed, "approve"),
        {"id": without_etag.id, "decision": "approve"},
        build_decision_item(&app, &other_tenant_draft, "approve"),
        {"id": "no id", "etag": "1-0", "decision": "decline"},
        build_decision_item(&app, &valid, "decline"),
    ]);
    app.merchant.edit_draft(&changed, build_order(2)).expect_status(200);

    let results = app.merchant.post("/v1/decisions", json!({"items": items})).expect_status(200);

    assert_eq!(collect_field(&results["items"], "id"), collect_field(&items, "id"));
    assert_eq!(
        collect_field(&results["items"], "ok"),
        json!([true, false, false, false, false, false])
    );
    assert_eq!(
        collect_field(&results["items"], "code"),
        json!([
            null,
            "revision_mismatch",
            "revision_required",
            "not_found",
            "not_found",
            "draft_not_open"
        ])
    );
    let statuses = [valid, changed, without_etag, other_tenant_draft]
        .map(|draft| get_string(&app.admin.read_draft(&draft)["status"]));
    assert_eq!(statuses, ["approved", "submitted", "open", "submitted"]);
    for client in [&app.agent_a, &app.analyst] {
        client.post("/v1/decisions", json!({"items": items})).expect_error(403, "forbidden");
    }
    let too_many = json!({"items": vec![items[0].clone(); 1001]});
    assert_eq!(app.merchant.post("/v1/decisions", too_many).get_error_pointers(), ["/items"]);
}

#[test]
fn decisions_and_edits_replay_with_idempotency_key() {
    let app = App::start();
    let [first_draft, second_draft, edited] = [(); 3].map(|()| app.create_draft());
    let etag = get_string(&app.merchant.read_draft(&first_draft)["etag"]);
    let build_bulk_body = |decision| json!({"items": [build_decision_item(&app, &second_draft, decision), build_decision_item(&app, &first_draft, decision)]});
    let cases = [
        (
            first_draft.build_path("decision"),
            json!({"decision": "approve"}),
            json!({"decision": "decline"}),
        ),
        (edited.build_path("edits"), build_order(2), build_order(3)),
        ("/v1/decisions".to_owned(), build_bulk_body("approve"), build_bulk_body("decline")),
    ];
    for (path, body, other_body) in cases {
        let send = |body: &Value| {
            let request = app.merchant.request("POST", &path).header("If-Match", &etag);
            request.header("Idempotency-Key", "k1").json(body.clone()).send()
        };
        let first = send(&body);
        let replay = send(&body);
        assert_eq!((first.is_replay(), replay.is_replay()), (false, true));
        assert_eq!(first.expect_status(200), replay.expect_status(200));
        send(&other_body).expect_error(422, "idempotency_key_reused");
    }
    assert_eq!(
        [first_draft, second_draft, edited].map(|draft| app.list_event_kinds(&draft).len()),
        [2; 3]
    );
}

#[test]
fn concurrent_creates_with_one_reference_create_one_order() {
    let app = App::start();
    let body = json!({"reference": "litware-2027-w01", "content": build_order(48)});

    let mut responses = run_in_parallel(2, |index| {
        [&app.agent_a, &app.agent_b][index].post("/v1/drafts", body.clone())
    });

    responses.sort_by_key(|response| response.status);
    assert_eq!(
        responses[1].expect_error(409, "reference_taken")["id"],
        responses[0].expect_status(201)["id"]
    );
    assert_eq!(collect_field(&app.merchant.get("/v1/drafts")["items"], "total"), json!(["120.00"]));
}

#[test]
fn dates_are_independent_of_server_time_zone() {
    let app = App::start();
    let mut content = build_order(1);
    content["expected_on"] = json!("2027-02-01");
    let draft = app.agent_a.create_draft(json!({"content": content}));
    let App { mut server, store, merchant, .. } = app;
    server.stop();

    for zone in ["<+11>-11", "<-06>6"] {
        let mut command = store.build_command(&["serve", "--listen", "127.0.0.1:0"]);
        command.env("TZ", zone);
        let server = crate::support::Server::start(command);
        assert_eq!(
            merchant.for_server(&server).read_draft(&draft)["content"]["expected_on"],
            "2027-02-01"
        );
    }
}

#[test]
fn bulk_approval_spans_several_transactions() {
    let app = App::start();
    let lines: Vec<_> =
        (0..2500).map(|sku| json!({"sku": sku.to_string(), "quantity": 1})).collect();
    let drafts = [(); 6].map(|()| {
        app.agent_a.create_draft(json!({"content": build_order_with_lines(lines.clone().into())}))
    });
    let items: Vec<_> =
        drafts.iter().map(|draft| build_decision_item(&app, draft, "approve")).collect();

    let results = app.merchant.post("/v1/decisions", json!({"items": items})).items();

    assert!(results.iter().all(|result| result["ok"] == true), "{results:?}");
    assert_eq!(
        app.store.connect_sql().count_rows("draft_skus WHERE approved_at IS NOT NULL"),
        15_000
    );
}

#[test]
fn concurrent_bulk_requests_cannot_share_an_idempotency_key() {
    let app = App::start();
    let items = [(); 4].map(|()| build_decision_item(&app, &app.create_draft(), "approve"));

    let mut statuses = run_in_parallel(items.len(), |index| {
        let request = app.merchant.request("POST", "/v1/decisions").header("Idempotency-Key", "k1");
        request.json(json!({"items": [items[index]]})).send().status
    });

    statuses.sort_unstable();
    assert_eq!(statuses, [200, 422, 422, 422]);
    assert_eq!(app.store.connect_sql().count_rows("drafts WHERE status = 'approved'"), 1);
}

#[test]
fn rejected_bulk_request_does_not_rebind_the_idempotency_key() {
    let app = App::start();
    let items = [(); 2].map(|()| build_decision_item(&app, &app.create_draft(), "approve"));
    let send = |index: usize| {
        let request = app.merchant.request("POST", "/v1/decisions").header("Idempotency-Key", "k1");
        request.json(json!({"items": [items[index]]})).send()
    };
    send(0).expect_status(200);
    // The record that binds the body is the oldest, so the cleanup deletes it first.
    let delete_body_record = "DELETE FROM idempotency_records WHERE response = 'null'";
    app.store.connect_sql().execute(delete_body_record).unwrap();

    send(1).expect_error(422, "idempotency_key_reused");

    assert!(send(0).is_replay());
}
