//! A bulk decision that takes longer than one request's deadline.

use serde_json::{Value, json};

use super::lock_drafts;
use crate::support::{App, build_order_with_lines};

/// Creates orders of 10,000 lines, so that each is a separate chunk. Returns the request body.
fn prepare_bulk_approval(app: &App, order_count: usize) -> Value {
    let content = build_order_with_lines(vec![json!({"sku": "A", "quantity": 1}); 10_000].into());
    let create_item = |_| {
        let draft = app.merchant.post("/v1/drafts", json!({"content": content})).expect_status(201);
        json!({"id": draft["id"], "etag": draft["etag"], "decision": "approve"})
    };
    json!({"items": Vec::from_iter((0..order_count).map(create_item))})
}

#[test]
fn each_item_has_its_own_deadline() {
    const ORDER_COUNT: usize = 10;
    let app = App::start();
    let request = prepare_bulk_approval(&app, ORDER_COUNT);
    let mut sql = app.store.connect_sql();
    // Makes each approval take about 0.5 s, so that together they exceed the 4 s deadline.
    let trigger = if app.store.is_postgres() {
        "CREATE FUNCTION delay() RETURNS trigger LANGUAGE plpgsql AS
             $$ BEGIN PERFORM pg_sleep(0.5); RETURN NEW; END $$;
         CREATE TRIGGER delay BEFORE UPDATE ON drafts FOR EACH ROW EXECUTE FUNCTION delay()"
    } else {
        "CREATE TRIGGER delay BEFORE UPDATE ON drafts BEGIN
             SELECT count(*) FROM (
                 WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT 700000)
                 SELECT * FROM numbers);
         END"
    };
    sql.execute(trigger).unwrap();

    let results = app.merchant.post("/v1/decisions", request).items();

    assert!(results.iter().all(|result| result["ok"] == true), "{results:?}");
    assert_eq!(sql.count_rows("drafts WHERE status = 'approved'"), ORDER_COUNT as u64);
}

#[test]
fn outage_skips_remaining_items_and_reports_each_outcome() {
    let app = App::start();
    let request = prepare_bulk_approval(&app, 3);
    let mut lock = lock_drafts(&app);
    if app.store.is_postgres() {
        lock.execute("LOCK store_state IN SHARE MODE").unwrap();
    }

    let results = app.merchant.post("/v1/decisions", request).items();

    assert!(results.iter().all(|result| result["code"] == "unavailable"), "{results:?}");
    assert!(results[0]["may_have_taken_effect"].is_boolean());
    for skipped in &results[1..] {
        assert_eq!(skipped["may_have_taken_effect"], false);
        assert!(skipped["detail"].to_string().contains("before this item was started"));
    }
}
