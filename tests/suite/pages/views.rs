//! The content of the pages.

use std::net::TcpListener;

use serde_json::json;

use super::{
    PageSession, assert_contains_all, build_order_with_skus, cause_stale_save,
    create_submitted_draft, get_page_path,
};
use crate::support::{
    App, TestStore, build_order, build_order_with_lines, run_in_parallel, wait_until,
};

#[test]
fn inbox_totals_each_currency_and_states_coverage() {
    let app = App::start();
    let merchant = PageSession::sign_in(&app, &app.merchant);
    let add_drafts = |count: usize| {
        run_in_parallel(10, |_| {
            for _ in 0..count / 10 {
                create_submitted_draft(&app, build_order(4));
            }
        })
    };
    let lines =
        json!([{"sku": "J", "quantity": 3, "unit_cost": "411.5"}, {"sku": "K", "quantity": 1}]);
    create_submitted_draft(&app, json!({"supplier": "Mikawa", "currency": "JPY", "lines": lines}));
    add_drafts(150);
    let totals = ["Orders</dt><dd>151<", "JPY</dt><dd>1,235<", "USD</dt><dd>1,500.00<"];
    assert_contains_all(&merchant.read_page("/"), &totals);
    assert_contains_all(
        &merchant.read_page("/"),
        &["leave out 1 line with", "Next page", "Largest total"],
    );
    assert_contains_all(&merchant.read_page("/?q=mika"), &["Matches</dt><dd>1<"]);
    add_drafts(850);
    let large_inbox = merchant.read_page("/?sort=-total");
    assert_contains_all(
        &large_inbox,
        &["1,000+", "On this page</dt><dd>100<", "USD</dt><dd>990.00<"],
    );
    assert!(!large_inbox.contains("Largest total") && !large_inbox.contains("sort=-total"));
}

#[test]
fn line_amounts_are_unrounded_and_print_hides_internal_fields() {
    let app = App::start();
    let build_line = |sku| json!({"sku": sku, "quantity": 1, "unit_cost": "0.335", "reason": "Secret reason", "on_hand": 4711});
    let mut content = build_order_with_lines(["A", "B", "C"].map(build_line).into());
    content["rationale"] = json!("Secret plan");
    let draft = create_submitted_draft(&app, content);
    let merchant = PageSession::sign_in(&app, &app.merchant);
    let read_print_page = || merchant.read_page(&format!("{}/print", get_page_path(&draft)));
    for html in [merchant.read_page(&get_page_path(&draft)), read_print_page()] {
        assert_contains_all(&html, &[">0.335</td>", "1.01 USD"]);
        assert!(!html.contains("0.34"));
    }
    assert!(
        read_print_page().contains("DRAFT")
            && !read_print_page().contains("Secret")
            && !read_print_page().contains("4,711")
    );
    app.merchant.decide_draft(&draft, "approve").expect_status(200);
    assert!(!read_print_page().contains("DRAFT"));
    app.merchant.decide_draft(&draft, "cancel").expect_status(200);
    assert!(read_print_page().contains("CANCELLED"));
    assert!(
        !merchant
            .read_page(&format!("{}/export?format=csv", get_page_path(&draft)))
            .contains("Secret")
    );
}

#[test]
fn rejected_save_is_described_with_accepted_content() {
    let app = App::start();
    let draft = app.create_draft();
    let event = cause_stale_save(&app, &draft, build_order(48), build_order(480));
    let analyst = PageSession::sign_in(&app, &app.analyst);
    let description =
        "agent-a tried to save 480 units after agent-b had taken over; nothing changed";
    assert_contains_all(&analyst.read_page(&get_page_path(&draft)), &[description]);
    let history = analyst.read_page(&format!("{}/history?from=2&to=1", get_page_path(&draft)));
    assert_contains_all(
        &history,
        &[description, "agent-b saved revision 2", "total down by 117.50"],
    );
    let event_page = analyst.read_page(&format!("/activity/{}", event["id"]));
    assert_contains_all(&event_page, &[description, "120.00", "1,200.00", ">48</td>", ">480</td>"]);

    let counts = ["Takeovers</dt><dd>1<", "Rejections</dt><dd>1<"];
    assert_contains_all(&analyst.read_page("/activity"), &counts);
    let filtered = analyst.read_page("/activity?holder=agent-b");
    assert_contains_all(&filtered, &["Rejections</dt><dd>0<", "agent-b took over from agent-a"]);
    assert!(!filtered.contains("tried to"));
}

#[test]
fn next_follows_review_queue_and_deleted_draft_shows_history() {
    let app = App::start();
    let [first, second] =
        ["A", "B"].map(|sku| create_submitted_draft(&app, build_order_with_skus(&[(sku, 1)])));
    let merchant = PageSession::sign_in(&app, &app.merchant);
    let get_redirect_target =
        |path: &str| merchant.get(path).header("location").unwrap().to_owned();
    assert_eq!(get_redirect_target(&format!("/next?after={}", first.id)), get_page_path(&second));
    assert_eq!(get_redirect_target(&format!("/next?after={}", second.id)), "/");
    app.merchant.build_if_match_request("DELETE", "", &first).send().expect_status(204);
    assert_contains_all(
        &merchant.read_page(&get_redirect_target(&get_page_path(&first))),
        &["merchant deleted the draft"],
    );
}

#[test]
fn failed_delivery_appears_in_inbox_and_draft() {
    // The receiver closes every connection without responding.
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", receiver.local_addr().unwrap());
    std::thread::spawn(move || receiver.incoming().for_each(drop));
    let settings = format!("[[webhooks]]\nname = 'erp'\nurl = '{url}'\nsecret_file = 'erp.secret'");
    let store = TestStore::new().with_file("erp.secret", format!("whsec_{}", "abcd".repeat(10)));
    let app = App::start_with(store.with_settings(&settings));
    let draft = create_submitted_draft(&app, build_order(1));
    app.merchant.decide_draft(&draft, "approve").expect_status(200);
    let [merchant, admin] =
        [&app.merchant, &app.admin].map(|client| PageSession::sign_in(&app, client));
    wait_until("the inbox shows the failed delivery", || {
        merchant.read_page("/").contains("have not reached").then_some(())
    });
    let page = merchant.read_page(&get_page_path(&draft));
    assert_contains_all(&page, &["Deliveries", "erp #1"]);
    assert!(
        !page.contains("Send again")
            && admin.read_page(&get_page_path(&draft)).contains("Send again")
    );
    admin.post(&format!("{}/deliveries", get_page_path(&draft)), &[]).expect_status(303);
}

#[test]
fn pages_show_authenticated_actor_with_holder() {
    let app = App::start();
    let draft = app.create_draft();
    let session = PageSession::sign_in(&app, &app.merchant);
    let stale = app.agent_a.acquire_lease_with(&draft, json!({"holder": "maria"}));
    app.agent_a.save_draft(&stale, build_order_with_skus(&[("A", 2)])).expect_status(200);
    app.agent_b.acquire_lease_with(&draft, json!({"holder": "carlos", "supersedes": 1}));
    app.agent_a.save_draft(&stale, build_order_with_skus(&[("A", 480)])).expect_status(409);
    let rejection_id = app.list_events(&draft).pop().unwrap()["id"].clone();
    let takeover = "agent-b (as carlos) took over from agent-a (as maria)";
    let rejection = "after agent-b (as carlos) had taken over";

    for (path, expected) in [
        (
            get_page_path(&draft) + "/history",
            &["agent-a (as maria) saved revision 2", takeover, rejection][..],
        ),
        (get_page_path(&draft), &["<strong>agent-b (as carlos)</strong> holds", takeover]),
        ("/?status=open".to_owned(), &["Held by agent-b (as carlos)"]),
        (
            "/activity?kind=all".to_owned(),
            &["agent-a (as maria) took the draft", takeover, rejection],
        ),
    ] {
        let page = session.read_page(&path);
        assert_contains_all(&page, expected);
        let other_text = page.replace("agent-a (as maria)", "").replace("agent-b (as carlos)", "");
        assert!(!other_text.contains("maria") && !other_text.contains("carlos"), "{page}");
    }
    assert_contains_all(&session.read_page(&format!("/activity/{rejection_id}")), &[rejection]);
}
