//! Merchant workflows in Chromium.

use serde_json::json;

use super::{
    assert_contains_all, build_order_with_skus, cause_stale_save,
    chromium::{Chromium, ENTER},
    create_submitted_draft, get_page_path,
};
use crate::support::{App, Client, build_order, build_order_with_lines};

fn start_signed_in_browser(app: &App, client: &Client) -> Chromium {
    let browser = Chromium::start(&app.server.url());
    browser.open("/");
    browser.tab_to("#key");
    browser.press_keys(&format!("{}{ENTER}", client.key));
    browser.wait_for_text("To review");
    browser
}

#[test]
#[ignore = "needs Chromium and axe-core"]
fn sign_in_edit_and_approve_work_by_keyboard() {
    let mut app = App::start();
    app.server.stop();
    let mut command = app.store.build_command(&["serve", "--listen", "127.0.0.1:0"]);
    command.env("TZ", "Etc/GMT-11");
    let server = crate::support::Server::start(command);
    app.merchant = app.merchant.for_server(&server);
    let mut content = build_order_with_skus(&[("A", 10), ("B", 20), ("C", 30)]);
    content["expected_on"] = json!("2027-02-01");
    let draft = create_submitted_draft(&app, content);

    let browser = Chromium::start(&server.url());
    let link = app.store.run_command(&["key", "link", "merchant"]);
    browser.open(&link.trim()[link.find("/sign-in").unwrap()..]);
    browser.assert_page_is_valid();
    browser.tab_to("button");
    browser.press_keys(ENTER);
    browser.wait_for_text("Litware");
    browser.tab_to(".orders a");
    browser.press_keys(ENTER);
    browser.wait_for_text("1 Feb 2027");
    assert_eq!(browser.run_script("return new Date().getTimezoneOffset()"), 360);

    browser.tab_to("[name='quantity.1']");
    browser.press_keys("24");
    assert!(!browser.wait_for_text("Save changes").contains("Approve"));
    browser.press_keys(ENTER);
    assert_contains_all(&browser.wait_for_text("Your changes are saved"), &["Approve 160.00 USD"]);
    browser.tab_to("#approve");
    browser.press_keys(ENTER);
    browser.wait_for_text("Approved, at revision 2");
    browser.assert_page_is_valid();
    let approved = app.merchant.read_draft(&draft);
    assert_eq!([&approved["status"], &approved["total"]], ["approved", "160.00"]);

    browser.click("[action='/sign-out'] button");
    browser.wait_for_text("Your key");
    browser.assert_page_is_valid();
}

#[test]
#[ignore = "needs Chromium and axe-core"]
fn upload_is_previewed_then_saved() {
    let app = App::start();
    let draft = create_submitted_draft(&app, build_order_with_skus(&[("A", 10), ("B", 20)]));
    let file = app.store.path("order.csv");
    std::fs::write(&file, "SKU,Quantity\nA,12\nB,0\n").unwrap();
    let browser = start_signed_in_browser(&app, &app.merchant);
    browser.open(&get_page_path(&draft));
    browser.click("#upload summary");
    browser.send_text("[type=file]", file.to_str().unwrap());
    browser.assert_page_is_valid();
    browser.click("#preview");
    browser.wait_for_text("1 line changed, 1 line removed, total down by 45.00");
    browser.assert_page_is_valid();
    assert_eq!(app.merchant.read_draft(&draft)["revision"], 1);
    browser.click("#import");
    browser.wait_for_text("Your changes are saved");
    assert_eq!(app.merchant.read_draft(&draft)["total"], "30.00");
}

#[test]
#[ignore = "needs Chromium and axe-core"]
fn bulk_approval_applies_only_to_displayed_revisions() {
    let app = App::start();
    let drafts = ["A", "B", "C"]
        .map(|sku| create_submitted_draft(&app, build_order_with_skus(&[(sku, 401)])));
    let flagged =
        create_submitted_draft(&app, build_order_with_lines(json!([{"sku": "D", "quantity": 1}])));
    let browser = start_signed_in_browser(&app, &app.merchant);
    browser.tab_to("section:last-of-type [data-select-all]");
    browser.press_keys(" ");
    browser.wait_for_text("3 selected · 3,007.50 USD");
    app.admin.edit_draft(&drafts[1], build_order_with_skus(&[("B", 4000)])).expect_status(200);
    browser.tab_to("#selection button");
    browser.press_keys(ENTER);
    assert_contains_all(
        &browser.wait_for_text("Approved 2 orders"),
        &["It changed after you saw it"],
    );
    browser.assert_page_is_valid();
    let statuses =
        drafts.iter().chain([&flagged]).map(|draft| app.admin.read_draft(draft)["status"].clone());
    assert_eq!(statuses.collect::<Vec<_>>(), ["approved", "submitted", "approved", "submitted"]);
}

#[test]
#[ignore = "needs Chromium and axe-core"]
fn approval_of_outdated_revision_fails_and_shows_diff() {
    let app = App::start();
    let draft = app.agent_a.create_draft(json!({"content": build_order(48)}));
    let grant = app.agent_a.acquire_lease(&draft);
    let browser = start_signed_in_browser(&app, &app.merchant);
    browser.open(&get_page_path(&draft));
    browser.send_text("[name=comment]", "Looks right");
    app.agent_a.save_draft(&grant, build_order(480)).expect_status(200);
    browser.click("#approve");
    assert_contains_all(
        &browser.wait_for_text("changed while you had it open"),
        &["total up by 1,080.00"],
    );
    assert_eq!(
        browser.run_script("return document.querySelector('textarea').value"),
        "Looks right"
    );
    assert_eq!(app.merchant.read_draft(&draft)["status"], "open");
    browser.assert_page_is_valid();

    // A `visibilitychange` event makes the page check for a newer revision.
    browser.tab_to("[name='cost.0']");
    browser.press_keys("2");
    app.agent_a.save_draft(&grant, build_order(96)).expect_status(200);
    browser.run_script("document.dispatchEvent(new Event('visibilitychange'))");
    browser.wait_for_text("This draft has changed");
    browser.click("#stale button");
    browser.wait_for_text("What you typed is kept");
    browser.click("#save");
    browser.wait_for_text("Approve 192.00 USD");
    browser.click("#approve");
    browser.wait_for_text("Approved, at revision 4");
}

#[test]
#[ignore = "needs Chromium and axe-core"]
fn markup_is_escaped_in_every_field() {
    let app = App::start();
    let build_markup =
        |field: &str| format!("\"'></textarea></title><b class=injected>{field}</b>");
    let create_client = |name, role| {
        app.admin.create_api_key(&build_markup(name), role, Some(&build_markup("merchant")))
    };
    let agent = create_client("agent", "agent");
    let merchant = create_client("buyer", "merchant");
    let build_content = |quantity: u32| {
        let mut content = build_order_with_lines(json!([{"quantity": quantity}]));
        for field in ["supplier", "destination", "rationale", "supplier_note", "metadata"] {
            content[field] = json!(build_markup(field) + &quantity.to_string());
        }
        for field in ["sku", "description", "unit", "supplier_sku", "barcode", "reason"] {
            content["lines"][0][field] = json!(build_markup(field));
        }
        content
    };
    let draft = agent
        .create_draft(json!({"content": build_content(1), "reference": build_markup("reference")}));
    let returned = json!({"decision": "return", "comment": build_markup("comment")});
    merchant
        .build_if_match_request("POST", "/decision", &draft)
        .json(returned)
        .send()
        .expect_status(200);
    let stale = agent.acquire_lease_with(&draft, json!({"holder": build_markup("holder")}));
    agent.save_draft(&agent.take_over_lease(&stale), build_content(2)).expect_status(200);
    agent.save_draft(&stale, build_content(3)).expect_status(409);
    let event = format!("/activity/{}", app.list_events(&draft).last().unwrap()["id"]);

    let browser = start_signed_in_browser(&app, &merchant);
    let assert_escaped = |fields: &str| {
        for field in fields.split(' ') {
            browser.wait_for_text(&build_markup(field));
        }
        assert_eq!(browser.run_script("return document.querySelectorAll('.injected').length"), 0);
    };
    let page = get_page_path(&draft);
    let query = serde_urlencoded::to_string([("q", build_markup("q"))]);
    let cases = [
        ("/?status=open".into(), "supplier reference agent buyer merchant"),
        (format!("/?{}", query.unwrap()), "q"),
        (format!("{page}/history"), "comment holder metadata"),
        (format!("{page}/print"), "merchant supplier_sku barcode supplier_note"),
        ("/activity?kind=all".into(), "holder comment supplier"),
        (event, "holder rationale"),
        (page, "destination rationale supplier_note sku description unit reason comment"),
    ];
    for (path, fields) in cases {
        browser.open(&path);
        assert_escaped(fields);
    }
    browser.send_text("[name=comment]", &build_markup("typed"));
    browser.send_text("[name='cost.0']", &format!("{}{ENTER}", build_markup("typed")));
    browser.wait_for_text("Correct the marked fields");
    assert_escaped("sku");
    let read_inputs =
        "return ['comment', 'cost.0'].map(id => document.getElementsByName(id)[0].value)";
    assert_eq!(
        browser.run_script(read_inputs),
        json!([build_markup("typed"), build_markup("typed")])
    );

    let file = app.store.path("<b class=injected>.csv");
    std::fs::write(&file, "sku,quantity,<b class=injected>\nA,1,x").unwrap();
    browser.run_script("document.querySelector('#review').remove()");
    browser.click("#upload summary");
    browser.send_text("[type=file]", file.to_str().unwrap());
    browser.click("#preview");
    assert_contains_all(
        &browser.wait_for_text("ignored: <b class=injected>"),
        &["<b class=injected>.csv"],
    );
    assert_escaped("sku");
}

#[test]
#[ignore = "needs Chromium and axe-core"]
fn pages_pass_axe_and_fit_mobile_width() {
    let app = App::start();
    let line = json!({
        "sku": "W".repeat(60), "description": "Sealed ball bearing", "quantity": 50, "pack_size": 12,
        "unit_cost": "1234.5678", "on_hand": -3, "on_order": 12, "daily_sales": 2, "lead_time_days": 17,
    });
    let draft = app.create_draft();
    app.merchant.decide_draft(&draft, "return").expect_status(200);
    let event = cause_stale_save(
        &app,
        &draft,
        build_order_with_lines(json!([line, line])),
        build_order(480),
    );
    let browser = start_signed_in_browser(&app, &app.admin);
    let page = get_page_path(&draft);
    let event = format!("/activity/{}", event["id"]);
    let history = format!("{page}/history");
    let print = format!("{page}/print");
    for path in ["/", "/?status=open", &page, &history, &print, "/activity", &event, "/drafts/x"] {
        browser.open(path);
        browser.assert_page_is_valid();
    }
}
