//! Built-in leases: acquire, take over, renew, release and revoke.

use std::{thread, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{App, Draft, Grant, assert_fields, build_order, get_string, run_in_parallel};

fn parse_expiry(lease: &Value) -> DateTime<Utc> {
    get_string(&lease["expires_at"]).parse().unwrap()
}

#[test]
fn acquire_returns_grant_and_draft() {
    let app = App::start();
    let draft = app.create_draft();

    let granted = app.agent_a.request("POST", &draft.build_path("lease")).send().expect_status(201);

    assert_fields(&granted, json!({"generation": 1, "holder": "agent-a"}));
    let current = app.merchant.read_draft(&draft);
    assert_eq!(granted["draft"], current);
    assert_eq!(
        current["lease"],
        json!({"holder": "agent-a", "generation": 1, "expires_at": granted["expires_at"]})
    );
    let updated_at: DateTime<Utc> = get_string(&current["updated_at"]).parse().unwrap();
    assert_eq!(parse_expiry(&granted) - updated_at, TimeDelta::seconds(300));
    assert_eq!(app.list_event_kinds(&draft), ["created", "granted"]);
}

#[test]
fn active_lease_blocks_acquire_by_the_same_holder() {
    let app = App::start();
    let draft = app.create_draft();
    app.agent_a.acquire_lease_with(&draft, json!({"ttl_seconds": 600}));

    let response = app.agent_a.post(&draft.build_path("lease"), json!({}));

    response.expect_error(409, "lease_held");
    assert!((500..=600).contains(&response.header("retry-after").unwrap().parse::<u32>().unwrap()));
    assert_eq!(app.list_event_kinds(&draft), ["created", "granted"]);
}

#[test]
fn only_one_concurrent_acquire_succeeds() {
    let app = App::start();
    let draft = app.create_draft();

    let mut statuses =
        run_in_parallel(16, |_| app.agent_a.post(&draft.build_path("lease"), json!({})).status);

    statuses.sort_unstable();
    assert_eq!(statuses, [[201].as_slice(), &[409; 15]].concat());
}

#[test]
fn expired_lease_can_write_until_superseded() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease_with(&draft, json!({"ttl_seconds": 1}));
    thread::sleep(Duration::from_millis(1100));
    let expired_at = parse_expiry(&app.merchant.read_draft(&draft)["lease"]);

    app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);
    assert!(
        parse_expiry(&app.merchant.read_draft(&draft)["lease"])
            > expired_at + TimeDelta::seconds(1)
    );
    let renewed = app
        .agent_a
        .build_fenced_request("PUT", "/lease", &grant)
        .json(json!({"ttl_seconds": 900}))
        .send();

    assert_fields(&renewed.expect_status(200), json!({"generation": 1, "holder": "agent-a"}));
    assert!(
        parse_expiry(&app.agent_a.renew_lease(&grant).expect_status(200))
            >= parse_expiry(&renewed.json),
        "a renewal without ttl_seconds must keep the TTL"
    );
    app.agent_b.post(&draft.build_path("lease"), json!({})).expect_error(409, "lease_held");
}

#[test]
fn delayed_takeover_cannot_supersede_its_successor() {
    let app = App::start();
    let draft = app.create_draft();
    let first = app.agent_a.acquire_lease(&draft);
    let second = app.agent_b.take_over_lease(&first);

    let rejection = app
        .agent_a
        .post(&draft.build_path("lease"), json!({"supersedes": 1}))
        .expect_error(409, "stale_token");

    assert_fields(&rejection, json!({"generation": 1, "high_water_generation": 2}));
    assert_eq!(
        app.list_event_kinds(&draft),
        ["created", "granted", "takeover/forced", "rejection/stale_token"]
    );
    app.agent_b.save_draft(&second, build_order(2)).expect_status(200);
}

#[test]
fn revoke_ends_only_the_specified_generation() {
    let app = App::start();
    let draft = app.create_draft();
    let second = app.agent_b.take_over_lease(&app.agent_a.acquire_lease(&draft));
    let revoke = |generation| {
        app.merchant
            .request("DELETE", &draft.build_path(&format!("lease?generation={generation}")))
            .send()
    };

    revoke(1).expect_status(204);
    app.agent_b.save_draft(&second, build_order(2)).expect_status(200);
    revoke(2).expect_status(204);

    app.agent_b.save_draft(&second, build_order(3)).expect_error(409, "grant_ended");
    assert_fields(
        &app.list_events(&draft)[3],
        json!({"kind": "revoked", "actor": "merchant", "holder": "agent-b"}),
    );
    assert_eq!(app.agent_a.acquire_lease(&draft).generation, 3);
    assert_eq!(app.list_event_kinds(&draft).last().unwrap(), "granted");
}

#[test]
fn create_can_acquire_a_lease() {
    let app = App::start();
    let new_draft =
        json!({"content": build_order(1), "lease": {"holder": "run-7", "ttl_seconds": 60}});

    let created = app.agent_a.post("/v1/drafts", new_draft.clone()).expect_status(201);

    assert_fields(&created["lease"], json!({"holder": "run-7", "generation": 1}));
    let grant =
        Grant { token: get_string(&created["token"]), generation: 1, draft: Draft::from(&created) };
    app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);
    assert_eq!(app.list_event_kinds(&grant.draft), ["created", "granted"]);
    app.merchant.post("/v1/drafts", new_draft).expect_error(403, "forbidden");
}

#[test]
fn only_open_drafts_can_be_acquired() {
    let app = App::start();
    let submitted = app.create_draft();
    let deleted = app.create_draft();
    app.agent_a.submit_draft(&app.agent_a.acquire_lease(&submitted)).expect_status(200);
    app.merchant.build_if_match_request("DELETE", "", &deleted).send().expect_status(204);

    app.agent_b.post(&submitted.build_path("lease"), json!({})).expect_error(409, "draft_not_open");
    app.agent_b.post(&deleted.build_path("lease"), json!({})).expect_error(410, "draft_deleted");
}

#[test]
fn invalid_lease_parameters_are_all_reported() {
    let app = App::start();
    let draft = app.create_draft();
    for ttl in [json!(0), json!(86_401), json!("60"), json!(1.5)] {
        let body = json!({"ttl_seconds": ttl, "holder": " ", "supersedes": -1, "ttl": 5});
        let pointers = app.agent_a.post(&draft.build_path("lease"), body).get_error_pointers();
        assert_eq!(pointers, ["/holder", "/supersedes", "/ttl", "/ttl_seconds"]);
    }
    assert_eq!(app.list_event_kinds(&draft), ["created"]);
}
