//! A request with a stale token changes nothing, and is audited.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::support::{
    App, Grant, assert_fields, build_order, build_order_with_lines, get_string, wait_until,
};

#[test]
fn paused_agent_cannot_overwrite_its_successor() {
    let app = App::start();
    let draft = app.create_draft();
    for _ in 0..40 {
        app.agent_a.release_lease(&app.agent_a.acquire_lease(&draft)).expect_status(204);
    }
    let grant_a = app.agent_a.acquire_lease_with(&draft, json!({"ttl_seconds": 1}));
    let acquire = || {
        Some(app.agent_b.post(&draft.build_path("lease"), json!({})))
            .filter(|response| response.status == 201)
    };
    let grant_b = Grant::from(&wait_until("the lease expires", acquire).json);
    assert_eq!((grant_a.generation, grant_b.generation), (41, 42));
    app.agent_b.save_draft(&grant_b, build_order(48)).expect_status(200);

    let rejection =
        app.agent_a.save_draft(&grant_a, build_order(480)).expect_error(409, "stale_token");

    assert_fields(&rejection, json!({"generation": 41, "high_water_generation": 42}));
    let current = app.merchant.read_draft(&draft);
    assert_fields(&current, json!({"revision": 2, "total": "120.00", "high_water_generation": 42}));
    assert_eq!(current["content"]["lines"][0]["quantity"], "48");
    let rows = app.store.connect_sql().query_rows(
        "SELECT kind, reason, actor, holder, generation, previous_holder, previous_generation,
                current_holder, CAST(attempted_total AS TEXT) AS attempted_total
         FROM audit_events WHERE kind IN ('takeover', 'rejection') ORDER BY id",
    );
    assert_eq!(
        Value::from(rows),
        json!([
            {"kind": "takeover", "reason": "expired", "actor": "agent-b", "holder": "agent-b",
             "generation": 42, "previous_holder": "agent-a", "previous_generation": 41,
             "current_holder": null, "attempted_total": null},
            {"kind": "rejection", "reason": "stale_token", "actor": "agent-a", "holder": "agent-a",
             "generation": 41, "previous_holder": null, "previous_generation": null,
             "current_holder": "agent-b", "attempted_total": "1200.00"},
        ])
    );
}

#[test]
fn stale_requests_are_rejected_before_successor_writes() {
    let app = App::start();
    let draft = app.create_draft();
    let grant_a = app.agent_a.acquire_lease(&draft);
    app.agent_b.take_over_lease(&grant_a);
    let before = app.merchant.read_draft(&draft);

    app.agent_a.save_draft(&grant_a, build_order(480)).expect_error(409, "stale_token");
    app.agent_a.release_lease(&grant_a).expect_error(409, "stale_token");
    app.agent_a.renew_lease(&grant_a).expect_error(409, "stale_token");
    app.agent_a.submit_draft(&grant_a).expect_error(409, "stale_token");
    app.agent_a
        .build_fenced_request("DELETE", "", &grant_a)
        .send()
        .expect_error(409, "stale_token");

    assert_eq!(app.merchant.read_draft(&draft), before);
    let operations: Vec<_> =
        app.list_events(&draft)[3..].iter().map(|event| get_string(&event["operation"])).collect();
    assert_eq!(operations, ["put", "release", "renew", "submit", "delete"]);
    app.agent_a.post(&draft.build_path("lease"), json!({})).expect_error(409, "lease_held");
}

#[test]
fn upload_that_finishes_after_takeover_is_rejected() {
    let app = App::start();
    let draft = app.create_draft();
    let grant_a = app.agent_a.acquire_lease(&draft);
    let body = build_order(480).to_string();
    let (body_prefix, last_byte) = body.split_at(body.len() - 1);
    let mut stream = TcpStream::connect(app.server.address()).unwrap();
    write!(
        stream,
        "PUT {} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: Bearer {}\r\n\
         Fencing-Token: {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body_prefix}",
        draft.path,
        app.agent_a.key,
        grant_a.token,
        body.len()
    )
    .unwrap();

    app.agent_b.take_over_lease(&grant_a);
    stream.write_all(last_byte.as_bytes()).unwrap();

    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 409") && response.contains("stale_token"), "{response}");
    assert_eq!(app.merchant.read_draft(&draft)["revision"], 1);
}

#[test]
fn only_a_valid_token_for_the_draft_is_accepted() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease(&draft);
    let parts: Vec<_> = grant.token.split('.').collect();
    let claims = String::from_utf8(URL_SAFE_NO_PAD.decode(parts[1]).unwrap()).unwrap();
    let tampered_claims = URL_SAFE_NO_PAD.encode(claims.replace("\"gen\":1", "\"gen\":99"));
    assert_ne!(tampered_claims, parts[1]);
    let tokens = [
        "1".to_owned(),
        "9007199254740991".to_owned(),
        app.agent_a.acquire_lease(&app.create_draft()).token,
        format!("{}.{tampered_claims}.{}", parts[0], parts[2]),
        format!("{}.{}.", URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#), parts[1]),
    ];

    for token in tokens {
        app.agent_a
            .save_draft(&Grant { token, ..grant.clone() }, build_order(9))
            .expect_error(403, "invalid_token");
        let event = app.list_events(&draft).pop().unwrap();
        assert_fields(
            &event,
            json!({"reason": "invalid_token", "holder": null, "generation": null}),
        );
    }
    app.agent_a
        .request("PUT", &draft.path)
        .json(build_order(9))
        .send()
        .expect_error(428, "token_required");

    assert_eq!(app.list_event_kinds(&draft).last().unwrap(), "rejection/token_required");
    assert_fields(
        &app.merchant.read_draft(&draft),
        json!({"revision": 1, "high_water_generation": 1}),
    );
}

#[test]
fn old_token_is_invalid_on_recreated_draft() {
    let app = App::start();
    let new_draft = json!({"content": build_order(1), "reference": "litware-2027-w01"});
    let old = app.agent_a.acquire_lease(&app.agent_a.create_draft(new_draft.clone()));
    app.agent_a.build_fenced_request("DELETE", "", &old).send().expect_status(204);
    let draft = app.agent_b.create_draft(new_draft);
    app.agent_b.acquire_lease(&draft);

    app.agent_a.save_draft(&old, build_order(9)).expect_error(410, "draft_deleted");
    app.agent_a
        .save_draft(&Grant { draft, ..old }, build_order(9))
        .expect_error(403, "invalid_token");
}

#[test]
fn delayed_submit_is_stale_for_the_same_holder() {
    let app = App::start();
    let draft = app.create_draft();
    let first = app.agent_a.acquire_lease(&draft);
    app.agent_a.release_lease(&first).expect_status(204);
    app.agent_a.acquire_lease(&draft);

    app.agent_a.submit_draft(&first).expect_error(409, "stale_token");

    assert_eq!(app.merchant.read_draft(&draft)["status"], "open");
}

#[test]
fn ended_grant_cannot_write() {
    let app = App::start();
    type EndGrant = fn(&App, &Grant) -> Value;
    let cases: [(EndGrant, &str); 5] = [
        (|app, grant| app.agent_a.release_lease(grant).expect_status(204), "grant_ended"),
        (
            |app, grant| {
                app.merchant
                    .request("DELETE", &grant.draft.build_path("lease"))
                    .send()
                    .expect_status(204)
            },
            "grant_ended",
        ),
        (
            |app, grant| app.merchant.decide_draft(&grant.draft, "return").expect_status(200),
            "grant_ended",
        ),
        (|app, grant| app.agent_a.submit_draft(grant).expect_status(200), "draft_not_open"),
        (
            |app, grant| app.merchant.edit_draft(&grant.draft, build_order(5)).expect_status(200),
            "draft_not_open",
        ),
    ];
    for (end_grant, code) in cases {
        let grant = app.agent_a.acquire_lease(&app.create_draft());
        end_grant(&app, &grant);

        app.agent_a.save_draft(&grant, build_order(9)).expect_error(409, code);
        app.agent_a.renew_lease(&grant).expect_error(409, code);
        let history = app.list_event_kinds(&grant.draft);
        app.agent_a.release_lease(&grant).expect_status(204);
        assert_eq!(
            app.list_event_kinds(&grant.draft),
            history,
            "releasing an ended grant must add no event"
        );
    }
}

#[test]
fn if_match_orders_writes_within_a_grant() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease(&draft);
    let save = |etag: &str| {
        app.agent_a
            .build_fenced_request("PUT", "", &grant)
            .header("If-Match", etag)
            .json(build_order(2))
            .send()
    };
    let first = get_string(&app.agent_a.read_draft(&draft)["etag"]);

    let mut etag = first.clone();
    for template in ["TAG", "\"TAG\"", "W/\"TAG\"", "\"other\", \"TAG\"", "*"] {
        let saved = save(&template.replace("TAG", &etag));
        etag = get_string(&saved.expect_status(200)["etag"]);
        assert_eq!(saved.header("etag"), Some(format!("\"{etag}\"").as_str()));
    }
    save(&first).expect_error(412, "revision_mismatch");
    save("").expect_error(412, "revision_mismatch");
    app.agent_b.take_over_lease(&grant);
    save(&first).expect_error(409, "stale_token");

    assert_eq!(app.agent_a.read_draft(&draft)["revision"], 6);
}

#[test]
fn stale_submit_of_empty_draft_is_rejected_as_stale() {
    let app = App::start();
    let grant_a = app.agent_a.acquire_lease(
        &app.agent_a.create_draft(json!({"content": build_order_with_lines(json!([]))})),
    );
    assert_eq!(app.agent_a.submit_draft(&grant_a).get_error_pointers(), ["/lines"]);
    app.agent_b.take_over_lease(&grant_a);

    app.agent_a.submit_draft(&grant_a).expect_error(409, "stale_token");
}

#[test]
fn admin_release_with_token_is_forbidden() {
    let app = App::start();
    let grant_a = app.agent_a.acquire_lease(&app.create_draft());
    let grant_b = app.agent_b.take_over_lease(&grant_a);

    app.admin.release_lease(&grant_a).expect_error(403, "forbidden");

    app.agent_b.save_draft(&grant_b, build_order(2)).expect_status(200);
}
