//! Diffs between revisions, and since the merchant's last decision.

use serde_json::json;

use super::{collect_field, create_draft_with_lines, save_lines};
use crate::support::{App, assert_fields, build_order};

#[test]
fn diff_lists_added_removed_and_changed_lines() {
    let app = App::start();
    let build_line =
        |sku: &str, quantity: &str| json!({"sku": sku, "quantity": quantity, "unit_cost": 2});
    let draft = create_draft_with_lines(
        &app.agent_a,
        json!([build_line("SAME", "2.5"), build_line("0017", "1"), build_line("MORE", "1")]),
    );
    save_lines(
        &app.agent_a,
        &draft,
        json!([build_line("MORE", "4"), build_line("17", "2"), build_line("SAME", "2.50")]),
    );

    let diff = app.analyst.get(&draft.build_path("diff?from=1&to=2")).expect_status(200);

    let skus = ["added", "removed", "changed"].map(|name| collect_field(&diff[name], "sku"));
    assert_eq!(skus, [json!(["17"]), json!(["0017"]), json!(["MORE"])]);
    assert_eq!(
        diff["changed"][0]["fields"],
        json!([{"field": "quantity", "from": "1", "to": "4"}])
    );
    assert_fields(&diff, json!({"fields": [], "total_change": "8.00"}));
    assert_eq!(app.analyst.get(&draft.build_path("diff")).expect_status(200), diff);
    assert_eq!(app.analyst.get(&draft.build_path("diff?from=2&to=1"))["total_change"], "-8.00");
    app.analyst.get(&draft.build_path("diff?from=1&to=3")).expect_error(404, "not_found");
    assert_eq!(
        app.analyst.get(&draft.build_path("diff?from=0&too=2")).get_error_pointers(),
        ["/from", "/too"]
    );
}

#[test]
fn removing_a_duplicate_sku_line_leaves_others_unchanged() {
    let app = App::start();
    let build_lines = |quantities: &[u8]| {
        quantities.iter().map(|quantity| json!({"sku": "A", "quantity": quantity})).collect()
    };
    let draft = create_draft_with_lines(&app.agent_a, build_lines(&[1, 2, 3]));
    save_lines(&app.agent_a, &draft, build_lines(&[2, 3]));

    let diff = app.merchant.get(&draft.build_path("diff")).expect_status(200);

    assert_fields(
        &diff,
        json!({"added": [], "changed": [], "removed": [{"sku": "A", "quantity": "1"}]}),
    );
}

#[test]
fn currency_change_has_no_total_change() {
    let app = App::start();
    let draft = app.create_draft();
    let mut content = build_order(1);
    content["currency"] = json!("EUR");
    content["order_by"] = json!("2027-02-01");
    app.merchant.edit_draft(&draft, content).expect_status(200);

    let fields = json!([
        {"field": "currency", "from": "USD", "to": "EUR"},
        {"field": "order_by", "from": null, "to": "2027-02-01"},
    ]);
    let diff = app.merchant.get(&draft.build_path("diff")).expect_status(200);
    assert_fields(&diff, json!({"fields": fields, "total_change": null}));
}

#[test]
fn review_shows_changes_since_return() {
    let app = App::start();
    let draft = app.create_draft();
    let read_review = || app.merchant.get(&draft.build_path("review")).expect_status(200);
    assert_fields(&read_review(), json!({"changes": null, "events": [], "flags": []}));
    app.merchant.decide_draft(&draft, "return").expect_status(200);

    let grant_a = app.agent_a.acquire_lease(&draft);
    app.agent_a.save_draft(&grant_a, build_order(2)).expect_status(200);
    let grant_b = app.agent_b.take_over_lease(&grant_a);
    app.agent_b.save_draft(&grant_b, build_order(3)).expect_status(200);
    app.agent_a.save_draft(&grant_a, build_order(480)).expect_error(409, "stale_token");

    let review = read_review();
    assert_eq!(review["changes"]["total_change"], "5.00");
    assert_eq!(collect_field(&review["events"], "kind"), json!(["takeover", "rejection"]));
    assert_eq!(review["draft"], app.merchant.read_draft(&draft));
}
