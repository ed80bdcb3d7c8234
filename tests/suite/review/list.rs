//! The list of drafts: filters, sorts and cursors.

use serde_json::{Value, json};

use super::create_draft_with_lines;
use crate::support::{App, Client, Draft, get_string};

/// Creates five drafts with the references `a-ref` to `e-ref`.
fn create_five_drafts(app: &App) -> Vec<Draft> {
    let cases = [
        ("a", "Müller", "S1", Some("100"), Some("2999-03-01")),
        ("b", "50% off_cuts", "S2", Some("9.5"), None),
        ("c", "apex", "S3", None, Some("2999-01-01")),
        ("d", "Müller", "s1", Some("9.5"), None),
        ("e", "Zed", "S5", Some("20"), Some("2999-01-01")),
    ];
    let create = |(name, supplier, sku, cost, order_by)| {
        app.agent_a.create_draft(json!({"reference": format!("{name}-ref"), "content": {
            "supplier": supplier, "currency": "USD", "order_by": order_by,
            "lines": [{"sku": sku, "quantity": 1, "unit_cost": cost}],
        }}))
    };
    cases.map(create).into()
}

/// Lists every item, `limit` per page. Asserts that only the last page is short, and that no page
/// after the first is empty.
#[track_caller]
fn list_all_drafts(client: &Client, query: &str, limit: usize) -> Vec<Value> {
    let mut items = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = client.get(&format!("/v1/drafts?limit={limit}&{query}{cursor}"));
        assert!(cursor.is_empty() || !page.items().is_empty());
        items.extend(page.items());
        let Some(next) = page["next_cursor"].as_str() else { return items };
        assert_eq!(page.items().len(), limit);
        cursor = format!("&cursor={next}");
    }
}

#[track_caller]
fn list_reference_initials(client: &Client, query: &str, limit: usize) -> String {
    list_all_drafts(client, query, limit)
        .iter()
        .map(|item| get_string(&item["reference"]).remove(0))
        .collect()
}

#[test]
fn every_sort_paginates_through_ties_in_both_directions() {
    let app = App::start();
    let drafts = create_five_drafts(&app);
    app.merchant.decide_draft(&drafts[1], "approve").expect_status(200);
    let cases = [
        ("created_at", "abcde"),
        ("updated_at", "acdeb"),
        ("order_by", "ceabd"),
        ("supplier", "badec"),
        ("total", "cbdea"),
    ];
    for (sort, ascending) in cases {
        for limit in [1, 2, 5] {
            assert_eq!(
                list_reference_initials(&app.merchant, &format!("sort={sort}"), limit),
                ascending,
                "{sort}"
            );
            let descending: String = ascending.chars().rev().collect();
            assert_eq!(
                list_reference_initials(&app.analyst, &format!("sort=-{sort}"), limit),
                descending,
                "-{sort}"
            );
        }
    }
}

#[test]
fn filters_combine_and_are_scoped_to_merchant() {
    let app = App::start();
    let drafts = create_five_drafts(&app);
    let number = get_string(&app.merchant.read_draft(&drafts[2])["number"]).to_lowercase();
    app.merchant.decide_draft(&drafts[1], "approve").expect_status(200);
    app.merchant.build_if_match_request("DELETE", "", &drafts[4]).send().expect_status(204);
    let content = app.merchant.read_draft(&drafts[0])["content"].take();
    app.admin.create_draft(json!({"merchant": "other", "reference": "x-ref", "content": content}));
    let cases = [
        ("", "abcd"),
        ("status=open", "acd"),
        ("status=approved", "b"),
        ("status=deleted", "e"),
        ("merchant=other", ""),
        ("supplier=Müller", "ad"),
        ("supplier=müller", ""),
        ("sku=S1", "a"),
        ("sku=S1&status=approved", ""),
        ("reference=b-ref", "b"),
        ("flagged=true", "c"),
        ("flagged=false", "abd"),
        ("flagged=false&sort=-total&supplier=Müller", "ad"),
        ("search=MÜLL", "ad"),
        ("search=müll&sort=total", "da"),
        ("search=C-REF", "c"),
        (&format!("search={}", &number[3..]), "c"),
        ("search=%25", "b"),
        ("search=_", "b"),
        ("search=%5C", ""),
    ];
    for (query, expected) in cases {
        assert_eq!(list_reference_initials(&app.merchant, query, 1), expected, "{query}");
    }
    assert_eq!(list_reference_initials(&app.analyst, "sku=S1", 1), "ax");
    assert_eq!(list_reference_initials(&app.analyst, "merchant=other", 1), "x");
}

#[test]
fn search_and_sku_filter_use_current_revision() {
    let app = App::start();
    let draft = app.create_draft();
    let lines = json!([{"sku": "new/1", "quantity": 1}]);
    let content = json!({"supplier": "Contoso", "currency": "USD", "lines": lines});
    app.agent_a.save_draft(&app.agent_a.acquire_lease(&draft), content).expect_status(200);

    let queries = [
        "search=contoso",
        "search=new/1",
        "sku=new/1",
        "search=litware",
        "search=NEW/1",
        "search=new/",
        "sku=AR-5381",
    ];
    assert_eq!(
        queries.map(|query| list_all_drafts(&app.merchant, query, 9).len()),
        [1, 1, 1, 0, 0, 0, 0]
    );
}

#[test]
fn cursor_is_valid_only_for_its_sort() {
    let app = App::start();
    create_five_drafts(&app);
    let cursor = get_string(&app.merchant.get("/v1/drafts?limit=1&sort=total")["next_cursor"]);
    for query in [format!("sort=-total&cursor={cursor}"), "cursor=nonsense".to_owned()] {
        assert_eq!(
            app.merchant.get(&format!("/v1/drafts?{query}")).get_error_pointers(),
            ["/cursor"]
        );
    }
    let invalid = app.merchant.get("/v1/drafts?sort=size&status=new&limit=1001&flagged=1&skus=A");
    assert_eq!(invalid.get_error_pointers(), ["/flagged", "/limit", "/skus", "/sort", "/status"]);
}

#[test]
fn flags_match_their_drafts_on_large_pages() {
    let app = App::start();
    for index in 0..140 {
        let cost = (index % 7 > 0).then_some(1);
        let build_line =
            |number| json!({"sku": format!("{index}/{number}"), "quantity": 1, "unit_cost": cost});
        create_draft_with_lines(
            &app.agent_a,
            (0..if index == 3 { 1_000 } else { 1 }).map(build_line).collect(),
        );
    }

    let items = list_all_drafts(&app.merchant, "", 1000);

    assert_eq!(items.len(), 140);
    for (index, item) in items.iter().enumerate() {
        assert_eq!(item["flags"], if index % 7 > 0 { json!([]) } else { json!(["unpriced"]) });
        assert!(item.get("content").is_none() && item["line_count"].is_number());
    }
    let flagged: Vec<_> = items.into_iter().step_by(7).collect();
    assert_eq!(list_all_drafts(&app.merchant, "flagged=true", 3), flagged);
}

#[test]
fn sort_order_holds_with_thousands_of_drafts() {
    let app = App::start();
    let drafts = create_five_drafts(&app);
    app.merchant
        .edit_draft(&drafts[0], app.merchant.read_draft(&drafts[0])["content"].take())
        .expect_status(200);
    let columns = "merchant, authority, created_at, supplier, expired_grants, currency,
        high_water_generation, revision, etag, total, line_count, unpriced_lines, sku_digest, updated_at";
    let copies = format!(
        "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 5100)
         INSERT INTO drafts (id, number, status, {columns})
         SELECT '0-' || n, 'N' || n, 'declined', {columns} FROM copies, drafts WHERE reference = 'b-ref'"
    );
    app.store.connect_sql().execute(&copies).unwrap();

    let latest = list_all_drafts(&app.merchant, "sort=-updated_at", 1000);

    let first: Vec<_> = latest.iter().take(5).map(|item| get_string(&item["reference"])).collect();
    assert_eq!(first, ["a-ref", "e-ref", "d-ref", "c-ref", "b-ref"]);
    let ids: std::collections::HashSet<_> =
        latest.iter().map(|item| get_string(&item["id"])).collect();
    assert_eq!((latest.len(), ids.len()), (5105, 5105));
    assert_eq!(list_all_drafts(&app.merchant, "status=declined&sort=total", 1000).len(), 5100);
    assert_eq!(list_reference_initials(&app.merchant, "search=müll&sort=total", 1), "da");
}
