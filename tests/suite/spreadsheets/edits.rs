//! An import is a merchant edit: which fields it replaces or keeps, and when it is rejected.

use serde_json::json;

use super::{CSV, create_draft_in_currency, get_lines, import_file, preview_file};
use crate::support::{App, assert_fields, build_order, get_string};

#[test]
fn import_replaces_lines_and_keeps_fields_without_a_column() {
    let app = App::start();
    let draft = create_draft_in_currency(
        &app,
        "USD",
        json!([
            {"sku": "A", "quantity": 1, "unit_cost": 2, "reason": "first A", "barcode": "0012345678905"},
            {"sku": "A", "quantity": 2, "unit_cost": 2, "reason": "second A"},
            {"sku": "A", "quantity": 3, "unit_cost": 2, "reason": "third A"},
            {"sku": "LEFT-OUT", "quantity": 1},
        ]),
    );
    let grant = app.agent_a.acquire_lease(&draft);
    let file = "sku,quantity,unit_cost,barcode\nA,5,2,12345678905\nA,0,2,\nA,3,,\nNEW,4,1,";

    let saved = import_file(&app, &draft, CSV, file);

    assert_eq!(
        get_lines(&saved),
        json!([
            {"sku": "A", "quantity": "5", "unit_cost": "2", "reason": "first A", "barcode": "0012345678905"},
            {"sku": "A", "quantity": "3", "reason": "third A"},
            {"sku": "NEW", "quantity": "4", "unit_cost": "1"},
        ])
    );
    assert_fields(&saved.json, json!({"revision": 2, "status": "submitted", "lease": null}));
    assert_eq!(saved["content"]["supplier"], "Litware, Inc.");
    app.agent_a.save_draft(&grant, build_order(9)).expect_error(409, "draft_not_open");
}

#[test]
fn preview_returns_diff_without_saving() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease(&draft);

    let file_preview =
        preview_file(&app, &draft, CSV, "sku,quantity,Bin\nAR-5381,3,x").expect_status(200);
    let json_preview = preview_file(&app, &draft, "application/json", build_order(3).to_string())
        .expect_status(200);

    assert_eq!(file_preview["ignored_columns"], json!(["Bin"]));
    assert_eq!(file_preview["diff"]["total_change"], "5.00");
    assert_eq!(file_preview["diff"], json_preview["diff"]);
    assert_eq!(app.agent_a.save_draft(&grant, build_order(2)).expect_status(200)["revision"], 2);
}

#[test]
fn import_replays_after_the_draft_changes() {
    let app = App::start();
    let draft = app.create_draft();
    let etag = get_string(&app.merchant.read_draft(&draft)["etag"]);
    let send = |file: &str| {
        let request =
            app.merchant.request("POST", &draft.build_path("edits")).header("If-Match", &etag);
        request.header("Idempotency-Key", "k1").body(CSV, file).send()
    };
    let first = send("sku,quantity\nAR-5381,3").expect_status(200);
    import_file(&app, &draft, CSV, "sku,quantity,unit_cost\nAR-5381,3,9").expect_status(200);
    app.merchant.decide_draft(&draft, "approve").expect_status(200);

    let replay = send("sku,quantity\nAR-5381,3");

    assert!(replay.is_replay());
    assert_eq!(replay.expect_status(200), first);
    send("sku,quantity\nAR-5381,4").expect_error(422, "idempotency_key_reused");
}

#[test]
fn import_requires_merchant_role_and_current_etag() {
    let app = App::start();
    let draft = app.create_draft();
    let old_etag = get_string(&app.merchant.read_draft(&draft)["etag"]);
    let current_etag =
        get_string(&app.merchant.edit_draft(&draft, build_order(2)).expect_status(200)["etag"]);
    let other_tenant = app.admin.create_api_key("other-tenant", "merchant", Some("other"));
    let cases = [
        (&app.merchant, "*", CSV, 428, "revision_required"),
        (&app.merchant, &old_etag, CSV, 412, "revision_mismatch"),
        (&app.merchant, "2-0000000000000000", CSV, 412, "revision_mismatch"),
        (&app.merchant, "9-0000000000000000", CSV, 412, "revision_mismatch"),
        (&app.merchant, "nonsense", CSV, 412, "revision_mismatch"),
        (&app.merchant, &current_etag, "application/pdf", 415, "unsupported_media_type"),
        (&app.agent_a, &current_etag, CSV, 403, "forbidden"),
        (&other_tenant, &current_etag, CSV, 404, "not_found"),
    ];
    for (client, etag, media_type, status, code) in cases {
        for (path, idempotency_key) in
            [("edits", None), ("edits", Some("k")), ("edits?preview=true", None)]
        {
            let mut request =
                client.request("POST", &draft.build_path(path)).header("If-Match", etag);
            if let Some(idempotency_key) = idempotency_key {
                request = request.header("Idempotency-Key", idempotency_key);
            }
            request.body(media_type, "sku,quantity\nA,1").send().expect_error(status, code);
        }
    }
    assert_eq!(app.merchant.read_draft(&draft)["etag"], current_etag);
    other_tenant.get(&draft.build_path("export")).expect_error(404, "not_found");
}
