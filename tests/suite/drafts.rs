//! Creating, reading, saving and deleting drafts, and their isolation between merchants.

use serde_json::{Value, json};

use crate::support::{
    App, Draft, assert_fields, build_order, build_order_with_lines, get_string, run_in_parallel,
};

#[test]
fn new_draft_is_open_at_revision_1() {
    let app = App::start();

    let response =
        app.agent_a.post("/v1/drafts", json!({"content": build_order(4), "reference": "w01"}));

    let created = response.expect_status(201);
    assert_fields(
        &created,
        json!({"merchant": "acme", "reference": "w01", "status": "open", "revision": 1,
               "authority": "builtin", "high_water_generation": 0, "lease": null, "total": "10.00",
               "unpriced_lines": 0}),
    );
    assert_eq!(
        response.header("etag"),
        Some(format!("\"{}\"", get_string(&created["etag"])).as_str())
    );
    assert_eq!(app.merchant.get(response.header("location").unwrap()).expect_status(200), created);
    assert!(get_string(&created["number"]).starts_with("PO-"));
}

#[test]
fn merchant_draft_with_lines_starts_submitted() {
    let app = App::start();
    let create_and_get_status = |content| {
        app.merchant.post("/v1/drafts", json!({"content": content})).expect_status(201)["status"]
            .clone()
    };

    assert_eq!(create_and_get_status(build_order(1)), "submitted");
    assert_eq!(create_and_get_status(build_order_with_lines(json!([]))), "open");
}

#[test]
fn revisions_remain_readable_after_delete() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease(&draft);
    let saved: Vec<_> = [2, 2, 3]
        .map(|quantity| app.agent_a.save_draft(&grant, build_order(quantity)).expect_status(200))
        .into();
    assert_fields(
        &saved[2],
        json!({"id": draft.id, "revision": 4, "high_water_generation": 1, "total": "7.50"}),
    );
    app.agent_a.build_fenced_request("DELETE", "", &grant).send().expect_status(204);

    app.merchant.get(&draft.path).expect_error(410, "draft_deleted");
    assert!(app.merchant.get("/v1/drafts").items().is_empty());
    let first_page = app.merchant.get(&draft.build_path("revisions?limit=3")).expect_status(200);
    let last_page = app.merchant.get(
        &draft.build_path(&format!("revisions?cursor={}", get_string(&first_page["next_cursor"]))),
    );
    assert_fields(
        &first_page["items"][0],
        json!({"revision": 1, "generation": null, "actor": "agent-a"}),
    );
    assert_fields(
        &last_page.items()[0],
        json!({"revision": 4, "generation": 1, "holder": "agent-a", "etag": saved[2]["etag"]}),
    );
    assert_eq!(last_page["next_cursor"], Value::Null);
    assert_eq!(
        app.merchant.get(&draft.build_path("revisions/2")).expect_status(200)["content"]["lines"]
            [0]["quantity"],
        "2"
    );
    app.merchant.get(&draft.build_path("revisions/5")).expect_error(404, "not_found");
    assert_eq!(app.list_event_kinds(&draft), ["created", "granted", "deleted"]);
}

/// Each change affects a column or index that lists read instead of the content.
#[test]
fn list_reflects_every_saved_field() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease(&draft);
    let mut content = build_order(1);
    let changes = [
        ("supplier", json!("Wood Fitness"), json!({"supplier": "Wood Fitness"})),
        ("currency", json!("JPY"), json!({"currency": "JPY", "total": "3"})),
        ("order_by", json!("2099-01-10"), json!({"order_by": "2099-01-10"})),
        ("order_by", Value::Null, json!({"order_by": null})),
        (
            "lines",
            json!([{"sku": "NEW", "quantity": 1}]),
            json!({"unpriced_lines": 1, "total": "0"}),
        ),
        (
            "lines",
            json!([{"sku": "NEW", "quantity": 1, "unit_cost": 7}, {"sku": "NEW", "quantity": 2, "unit_cost": 1}]),
            json!({"unpriced_lines": 0, "line_count": 2, "total": "9"}),
        ),
    ];
    for (field, value, expected) in changes {
        content[field] = value;
        let saved = app.agent_a.save_draft(&grant, content.clone()).expect_status(200);

        let listed = app.merchant.get("/v1/drafts").items().remove(0);
        assert_fields(&listed, expected);
        assert_fields(&listed, json!({"etag": saved["etag"], "revision": saved["revision"]}));
    }
    assert_eq!(app.merchant.get("/v1/drafts?sku=NEW").items().len(), 1);
    assert_eq!(app.merchant.get("/v1/drafts?sku=AR-5381").items().len(), 0);
}

#[test]
fn concurrent_creates_with_one_reference_create_one_draft() {
    let app = App::start();
    let new_draft = json!({"content": build_order(48), "reference": "litware-2027-w01"});

    let responses = run_in_parallel(8, |_| app.agent_a.post("/v1/drafts", new_draft.clone()));

    let (created, rejected): (Vec<_>, Vec<_>) =
        responses.iter().partition(|response| response.status == 201);
    assert_eq!(created.len(), 1);
    for response in rejected {
        assert_eq!(response.expect_error(409, "reference_taken")["id"], created[0]["id"]);
    }
    assert_eq!(app.store.connect_sql().count_rows("drafts"), 1);
    app.admin
        .create_api_key("other", "agent", Some("globex"))
        .post("/v1/drafts", new_draft)
        .expect_status(201);
}

#[test]
fn merchant_delete_requires_current_etag() {
    let app = App::start();
    let draft = app.create_draft();
    let outdated_delete = app.merchant.build_if_match_request("DELETE", "", &draft);
    let grant = app.agent_a.acquire_lease(&draft);
    app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);

    outdated_delete.send().expect_error(412, "revision_mismatch");
    app.merchant.request("DELETE", &draft.path).send().expect_error(428, "revision_required");
    app.merchant
        .request("DELETE", &draft.path)
        .header("If-Match", "*")
        .send()
        .expect_error(428, "revision_required");
    app.merchant.build_if_match_request("DELETE", "", &draft).send().expect_status(204);

    app.agent_a.save_draft(&grant, build_order(3)).expect_error(410, "draft_deleted");
}

#[test]
fn other_tenant_gets_404_even_with_a_valid_token() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease(&draft);
    let other_tenant = app.admin.create_api_key("other-tenant", "agent", Some("globex"));

    other_tenant.save_draft(&grant, build_order(9)).expect_error(404, "not_found");
    other_tenant.release_lease(&grant).expect_error(404, "not_found");
    other_tenant.get(&draft.path).expect_error(404, "not_found");
    other_tenant
        .post("/v1/drafts", json!({"content": build_order(1), "merchant": "acme"}))
        .expect_error(403, "forbidden");

    assert!(other_tenant.get("/v1/drafts?merchant=acme").items().is_empty());
    assert!(other_tenant.get(&format!("/v1/audit?draft_id={}", draft.id)).items().is_empty());
    assert_eq!(app.list_event_kinds(&draft), ["created", "granted"]);
    assert_eq!(app.merchant.read_draft(&draft)["revision"], 1);
}

#[test]
fn unscoped_api_key_must_specify_merchant() {
    let app = App::start();
    let agent = app.admin.create_api_key("shared", "agent", None);

    assert_eq!(
        agent.post("/v1/drafts", json!({"content": build_order(1)})).get_error_pointers(),
        ["/merchant"]
    );
    let created = agent
        .post("/v1/drafts", json!({"content": build_order(1), "merchant": "acme"}))
        .expect_status(201);

    assert_eq!(app.merchant.read_draft(&Draft::from(&created))["merchant"], "acme");
}
