//! Editing and deciding through the pages' forms.

use serde_json::{Value, json};

use super::{
    PageSession, assert_contains_all, build_order_with_skus, create_submitted_draft,
    get_input_value, get_page_path, read_etag,
};
use crate::support::{App, build_order, build_order_with_lines};

#[test]
fn paginated_edit_preserves_other_lines_and_fields() {
    let app = App::start();
    let build_line = |index| json!({"sku": format!("S{index}"), "quantity": "5", "unit_cost": "1.5", "barcode": "007", "reason": "a\r\nb"});
    let mut content = build_order_with_lines((0..10_000).map(build_line).collect());
    content["metadata"] = json!({"run": [1, {"deep": null}]});
    content["rationale"] = json!("Why");
    let draft = create_submitted_draft(&app, content.clone());
    let merchant = PageSession::sign_in(&app, &app.merchant);
    let last_page = merchant.get(&format!("{}?page=50", get_page_path(&draft)));
    assert_eq!(last_page.text().matches("name=\"quantity.").count(), 200);
    assert_eq!(get_input_value(&last_page, "cost.9999"), "1.50");

    let etag = get_input_value(&last_page, "etag");
    let edits = [("quantity.9998", "0"), ("quantity.9999", " 7,5 "), ("cost.9999", "")];
    let fields = [&[("etag", &*etag), ("action", "save"), ("page", "50")], &edits[..]].concat();
    let saved = merchant.post(&get_page_path(&draft), &fields);
    assert_eq!(
        saved.header("location").unwrap(),
        format!("{}?page=50&done=save", get_page_path(&draft))
    );

    let lines = content["lines"].as_array_mut().unwrap();
    lines[9999]["quantity"] = json!("7.5");
    lines[9999].as_object_mut().unwrap().remove("unit_cost");
    lines.remove(9998);
    assert!(app.merchant.read_draft(&draft)["content"] == content);
}

#[test]
fn validation_error_saves_nothing_and_preserves_input() {
    let app = App::start();
    let draft = create_submitted_draft(&app, build_order_with_skus(&[("A", 1), ("B", 2)]));
    let merchant = PageSession::sign_in(&app, &app.merchant);
    let etag = read_etag(&app, &draft);
    for invalid in ["1,200", "1,200.50", "-1", "many", "", "0.0000001"] {
        let edits = [("quantity.0", invalid), ("cost.1", "9.99"), ("comment", "Half a thought")];
        let fields = [&[("etag", &*etag), ("action", "return")], &edits[..]].concat();
        let page = merchant.post(&get_page_path(&draft), &fields);
        page.expect_status(422);
        assert_eq!(
            [get_input_value(&page, "quantity.0"), get_input_value(&page, "cost.1")],
            [invalid, "9.99"]
        );
        assert_contains_all(&page.text(), &["The quantity ", "aria-invalid", ">Half a thought<"]);
    }
    assert_eq!(app.list_event_kinds(&draft), ["created"]);
}

#[test]
fn unsaved_edits_follow_their_lines_after_agent_save() {
    let app = App::start();
    let draft = app
        .agent_a
        .create_draft(json!({"content": build_order_with_skus(&[("A", 1), ("B", 2), ("C", 3)])}));
    let merchant = PageSession::sign_in(&app, &app.merchant);
    let etag = read_etag(&app, &draft);
    let grant = app.agent_a.acquire_lease(&draft);
    app.agent_a
        .save_draft(&grant, build_order_with_skus(&[("C", 30), ("D", 4), ("B", 2)]))
        .expect_status(200);

    let edits = [("quantity.0", "11"), ("quantity.1", "22"), ("quantity.2", "3")];
    let fields = [&[("etag", &*etag), ("action", "save")], &edits[..]].concat();
    let page = merchant.post(&get_page_path(&draft), &fields);
    page.expect_status(412);
    let displayed =
        ["quantity.0", "quantity.1", "quantity.2"].map(|name| get_input_value(&page, name));
    assert_eq!(displayed, ["30", "4", "22"]);
    assert_contains_all(
        &page.text(),
        &["1 line changed, 1 line added, 1 line removed", "A: quantity 11"],
    );
    assert_eq!(get_input_value(&page, "etag"), read_etag(&app, &draft));
    assert_eq!(app.merchant.read_draft(&draft)["revision"], 2);
}

#[test]
fn approve_with_edits_only_saves_and_return_does_both() {
    let app = App::start();
    let draft = create_submitted_draft(&app, build_order(1));
    let merchant = PageSession::sign_in(&app, &app.merchant);
    let submit_form = |action, quantity| {
        let etag = read_etag(&app, &draft);
        let fields = [("etag", &*etag), ("action", action), ("quantity.0", quantity)];
        merchant.post(&get_page_path(&draft), &[&fields[..], &[("comment", "Fewer")]].concat())
    };
    assert_contains_all(&submit_form("approve", "2").text(), &["Check the new total", "5.00 USD"]);
    submit_form("return", "3").expect_status(303);
    assert_eq!(app.list_event_kinds(&draft), ["created", "edited", "edited", "returned"]);
    assert_eq!(app.agent_a.read_draft(&draft)["feedback"], "Fewer");
}

#[test]
fn approved_order_rejects_every_form_except_cancel() {
    let app = App::start();
    let draft = create_submitted_draft(&app, build_order(1));
    let page = get_page_path(&draft);
    let etag = read_etag(&app, &draft);
    let merchant = PageSession::sign_in(&app, &app.merchant);
    let file =
        get_input_value(&merchant.upload_csv(&draft, &etag, "sku,quantity\nAR-5381,9"), "file");
    app.merchant.decide_draft(&draft, "approve").expect_status(200);

    let edit = merchant.post(&page, &[("etag", &etag), ("action", "save"), ("quantity.0", "77")]);
    edit.expect_status(409);
    assert_contains_all(&edit.text(), &["already been decided", "quantity 77"]);
    merchant.upload_csv(&draft, &etag, "sku,quantity\nAR-5381,9").expect_status(409);
    merchant
        .post(&format!("{page}/import"), &[("etag", &etag), ("file", &file)])
        .expect_status(409);
    merchant.post(&page, &[("etag", &etag), ("action", "decline")]).expect_status(409);
    merchant.post(&page, &[("etag", &etag), ("action", "cancel")]).expect_status(303);
    assert_eq!(app.list_event_kinds(&draft), ["created", "approved", "cancelled"]);
}

#[test]
fn import_is_previewed_again_after_change_and_reports_invalid_rows() {
    let app = App::start();
    let draft = app.create_draft();
    let merchant = PageSession::sign_in(&app, &app.merchant);
    let etag = read_etag(&app, &draft);
    let invalid = merchant.upload_csv(&draft, &etag, "sku,quantity\nA,1\nB,lots");
    invalid.expect_status(422);
    assert_contains_all(&invalid.text(), &["row 3, column B"]);

    let preview = merchant.upload_csv(&draft, &etag, "sku,quantity,shelf\nAR-5381,9,C4");
    assert_contains_all(&preview.text(), &["ignored: shelf", "22.50 USD"]);
    app.agent_a.save_draft(&app.agent_a.acquire_lease(&draft), build_order(5)).expect_status(200);
    let save = |page| {
        let etag = get_input_value(page, "etag");
        let file = get_input_value(page, "file");
        merchant
            .post(&format!("{}/import", get_page_path(&draft)), &[("etag", &etag), ("file", &file)])
    };
    let second_preview = save(&preview);
    second_preview.expect_status(412);
    assert_contains_all(&second_preview.text(), &["changed in the meantime"]);
    assert_eq!(app.merchant.read_draft(&draft)["total"], "12.50");
    save(&second_preview).expect_status(303);
    assert_eq!(app.merchant.read_draft(&draft)["total"], Value::from("22.50"));
}
