//! Admins manage API keys, within their own merchant's scope.

use std::{thread, time::Duration};

use serde_json::json;

use crate::support::{App, Client, assert_fields, build_order, get_string, run_in_parallel};

fn list_key_names(admin: &Client, query: &str) -> Vec<String> {
    admin
        .get(&format!("/v1/keys{query}"))
        .items()
        .iter()
        .map(|key| get_string(&key["name"]))
        .collect()
}

fn revoke_api_key(admin: &Client, name: &str) -> u16 {
    admin.request("DELETE", &format!("/v1/keys/{name}")).send().status
}

#[test]
fn scoped_admin_manages_only_its_merchants_api_keys() {
    let app = App::start();
    let admin = app.admin.create_api_key("globex-admin", "admin", Some("globex"));

    let created =
        admin.post("/v1/keys", json!({"name": "backup-admin", "role": "admin"})).expect_status(201);
    assert_fields(&created, json!({"role": "admin", "merchant": "globex"}));
    let out_of_scope = json!({"name": "out-of-scope", "role": "analyst", "merchant": "acme"});
    admin.post("/v1/keys", out_of_scope).expect_error(403, "forbidden");

    assert_eq!(list_key_names(&admin, ""), ["backup-admin", "globex-admin"]);
    assert_eq!(
        ["agent-a", "admin", "backup-admin"].map(|name| revoke_api_key(&admin, name)),
        [404, 404, 204]
    );
    app.agent_a.get("/v1/drafts").expect_status(200);
}

#[test]
fn names_are_not_reusable_and_merchant_role_requires_merchant() {
    let app = App::start();
    app.admin.create_api_key("night/shift 50%", "agent", None);
    assert_eq!(revoke_api_key(&app.admin, "night%2Fshift%2050%25"), 204);
    let duplicate = json!({"name": "night/shift 50%", "role": "agent"});
    app.admin.post("/v1/keys", duplicate).expect_error(409, "name_taken");
    let without_merchant = json!({"name": "buyer", "role": "merchant"});
    assert_eq!(app.admin.post("/v1/keys", without_merchant).get_error_pointers(), ["/merchant"]);
}

#[test]
fn admin_cannot_discover_other_tenants_key_names() {
    let app = App::start();
    let globex_admin = app.admin.create_api_key("globex-admin", "admin", Some("globex"));

    let globex_agent = globex_admin.create_api_key("agent-a", "agent", None);

    // Its own API keys and the unscoped ones appear in its audit events, so those names must be
    // unique.
    for name in ["agent-a", "analyst"] {
        let new_key = json!({"name": name, "role": "agent"});
        globex_admin.post("/v1/keys", new_key).expect_error(409, "name_taken");
    }
    // The two API keys share no idempotency records.
    for (agent, merchant) in [(&app.agent_a, "acme"), (&globex_agent, "globex")] {
        let request = agent.request("POST", "/v1/drafts").header("Idempotency-Key", "k1");
        assert_eq!(
            request.json(json!({"content": build_order(1)})).send().expect_status(201)["merchant"],
            merchant
        );
    }
    let cursor = get_string(&app.admin.get("/v1/keys?limit=2")["next_cursor"]);
    assert_eq!(
        list_key_names(&app.admin, &format!("?limit=2&cursor={cursor}")),
        ["agent-a", "agent-b"]
    );

    assert_eq!(
        app.admin.request("DELETE", "/v1/keys/agent-a").send().get_error_pointers(),
        ["/merchant"]
    );
    assert!(
        app.store
            .run_failing_command(&["key", "revoke", "agent-a"])
            .contains("--merchant is required")
    );
    assert_eq!(revoke_api_key(&app.admin, "agent-a?merchant=globex"), 204);
    globex_agent.get("/v1/drafts").expect_error(401, "unauthenticated");
    app.agent_a.get("/v1/drafts").expect_status(200);
}

#[test]
fn concurrent_requests_create_a_name_once() {
    let app = App::start();
    let other_instance = app.store.is_postgres().then(|| app.store.start_server());
    let admins =
        [app.admin.clone(), app.admin.for_server(other_instance.as_ref().unwrap_or(&app.server))];

    for round in 0..10 {
        let mut statuses = run_in_parallel(2, |index| {
            let merchant = [None, Some("acme")][index];
            let new_key =
                json!({"name": format!("k{round}"), "role": "agent", "merchant": merchant});
            admins[index].post("/v1/keys", new_key).status
        });
        statuses.sort_unstable();
        assert_eq!(statuses, [201, 409]);
    }
}

#[test]
fn api_key_list_is_paginated() {
    let app = App::start();
    let cursor = get_string(&app.admin.get("/v1/keys?limit=3")["next_cursor"]);
    assert_eq!(list_key_names(&app.admin, "?limit=3"), ["admin", "agent-a", "agent-b"]);
    assert_eq!(list_key_names(&app.admin, &format!("?cursor={cursor}")), ["analyst", "merchant"]);
}

#[test]
fn local_revocation_is_immediate() {
    let app = App::start();
    app.agent_a.get("/v1/drafts").expect_status(200);
    assert_eq!(revoke_api_key(&app.admin, "agent-a"), 204);
    app.agent_a.get("/v1/drafts").expect_error(401, "unauthenticated");
}

#[test]
fn revocation_by_another_process_applies_within_two_seconds() {
    let app = App::start();
    let key = app.store.run_command(&["key", "create", "--name", "late", "--role", "analyst"]);
    let client = app.server.create_client(key.trim_end());
    client.get("/v1/drafts").expect_status(200);

    app.store.run_command(&["key", "revoke", "late"]);
    // Using the API key must not extend its cache TTL.
    for _ in 0..20 {
        assert!([200, 401].contains(&client.get("/v1/drafts").status));
        thread::sleep(Duration::from_millis(100));
    }
    client.get("/v1/drafts").expect_error(401, "unauthenticated");
}
