//! Content is stored exactly. Invalid input is reported by JSON pointer and is not stored.

use serde_json::json;

use crate::support::{App, assert_fields, build_order, build_order_with_lines};

const JSON: &str = "application/json";

#[test]
fn numbers_and_metadata_are_stored_exactly() {
    let app = App::start();
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let metadata = r#"{"z": 1.10, "a": [12345678901234567890123, 1e999]}"#;
    let body = format!(
        r#"{{"supplier": "Ünïcode \"Ltd\"", "currency": "USD", "metadata": {metadata}, "lines": [
            {{"sku": "0017", "quantity": 99999999999.999999, "unit_cost": "99999999999.999999"}},
            {{"sku": "0017", "quantity": "2.50", "unit_cost": null, "on_hand": -3, "lead_time_days": 17}}]}}"#
    );

    let saved = app
        .agent_a
        .build_fenced_request("PUT", "", &grant)
        .body(JSON, body)
        .send()
        .expect_status(200);

    assert_eq!(saved["total"], "9999999999999999800000.00");
    let response_text = app.merchant.get(&grant.draft.path).text();
    for expected in [
        metadata,
        r#""supplier":"Ünïcode \"Ltd\"""#,
        r#""quantity":"99999999999.999999""#,
        r#"{"sku":"0017","quantity":"2.5","on_hand":"-3","lead_time_days":17}"#,
        r#""total":"9999999999999999800000.00","unpriced_lines":1"#,
    ] {
        assert!(response_text.contains(expected), "{expected} is not in {response_text}");
    }
}

#[test]
fn stored_total_has_the_currencys_decimal_places() {
    let app = App::start();
    let cases = [
        ("USD", "0", "0.00"),
        ("USD", "0.015", "0.05"),
        ("JPY", "10000", "30000"),
        ("JOD", "0.9185", "2.756"),
        ("CLF", "3333.3334", "10000.0002"),
    ];
    for (currency, cost, total) in cases {
        let mut content =
            build_order_with_lines(json!([{"sku": "A", "quantity": 3, "unit_cost": cost}]));
        content["currency"] = currency.into();
        let draft = app.agent_a.create_draft(json!({"content": content}));

        assert_eq!(app.merchant.read_draft(&draft)["total"], total);
        assert_fields(&app.list_events(&draft)[0], json!({"currency": currency, "total": total}));
    }
}

#[test]
fn validation_reports_every_error_and_stores_nothing() {
    let app = App::start();
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let content = json!({
        "supplier": "nul\u{0}", "currency": "usd", "order_by": "27-1-4", "expected_on": "2027-02-30",
        "a/b": 1, "metadata": {"deep": ["\u{0}"]},
        "lines": [
            {"sku": 17, "quantity": "0", "unit_cost": "-1", "lead_time_days": "17"},
            {"sku": "A", "quantity": "1.0000001", "on_hand": "100000000000", "quantty": 1},
            {},
        ],
    });

    assert_eq!(
        app.agent_a.save_draft(&grant, content).get_error_pointers(),
        [
            "/a~1b",
            "/currency",
            "/expected_on",
            "/lines/0/lead_time_days",
            "/lines/0/quantity",
            "/lines/0/sku",
            "/lines/0/unit_cost",
            "/lines/1/on_hand",
            "/lines/1/quantity",
            "/lines/1/quantty",
            "/lines/2/quantity",
            "/lines/2/sku",
            "/metadata",
            "/order_by",
            "/supplier",
        ]
    );
    let nested =
        json!({"content": build_order_with_lines(json!([7, {"sku": "A"}])), "authority": 1});
    assert_eq!(
        app.agent_a.post("/v1/drafts", nested).get_error_pointers(),
        ["/authority", "/content/lines/0", "/content/lines/1/quantity"]
    );
    assert_eq!(app.store.connect_sql().count_rows("draft_revisions"), 1);
    assert_eq!(app.list_event_kinds(&grant.draft), ["created", "granted"]);
}

#[test]
fn malformed_body_is_rejected_with_its_cause() {
    let app = App::start();
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let put = |media_type, body: &[u8]| {
        app.agent_a.build_fenced_request("PUT", "", &grant).body(media_type, body).send()
    };
    let put_with_fields = |fields: &str| {
        put(JSON, format!(r#"{{"supplier": "S", "currency": "USD", {fields}}}"#).as_bytes())
    };

    for malformed in [&b""[..], b"{", b"{} x", b"\xff", br#"{"lines": [{"sku": }]}"#] {
        put(JSON, malformed).expect_error(400, "malformed_request");
    }
    put("text/plain", build_order(1).to_string().as_bytes())
        .expect_error(415, "unsupported_media_type");
    assert_eq!(put(JSON, b"[]").get_error_pointers(), [""]);
    assert_eq!(put_with_fields(r#""lines": null"#).get_error_pointers(), ["/lines"]);
    assert_eq!(put_with_fields(r#""lines": {}"#).get_error_pointers(), ["/lines"]);
    assert_eq!(put_with_fields(r#""lines": [], "lines": []"#).get_error_pointers(), ["/lines"]);
    assert_eq!(
        put_with_fields(r#""lines": [{"sku": "\ud800", "quantity": 1, "quantity": 2}]"#)
            .get_error_pointers(),
        ["/lines/0/quantity", "/lines/0/sku"]
    );
    assert_eq!(
        put_with_fields(&format!(
            r#""lines": [], "metadata": {}{}"#,
            "[".repeat(5000),
            "]".repeat(5000)
        ))
        .get_error_pointers(),
        ["/metadata"]
    );
    put("Application/JSON; charset=utf-8", build_order(1).to_string().as_bytes())
        .expect_status(200);
}

#[test]
fn metadata_validation_covers_duplicate_names_and_extreme_numbers() {
    let app = App::start();
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let save = |value: &str| {
        let metadata = format!(r#"{{"a": {value}, "a": 1}}"#);
        let body = format!(
            r#"{{"supplier": "S", "currency": "USD", "lines": [], "metadata": {metadata}}}"#
        );
        app.agent_a.build_fenced_request("PUT", "", &grant).body(JSON, body).send()
    };
    let nest_arrays = |depth| "[".repeat(depth) + &"]".repeat(depth);

    let invalid_text = [r#""\u0000""#, r#"{"\u0000": 1}"#, r#""\ud800""#];
    let invalid_numbers = [&"9".repeat(5000), "1e1001", "-1E-1001", "0e99999999999999999999"];
    for value in
        [&invalid_text[..], &invalid_numbers, &[&nest_arrays(32), &nest_arrays(5000)]].concat()
    {
        assert_eq!(save(value).get_error_pointers(), ["/metadata"], "{value}");
    }
    let brackets_in_text = format!(r#""é \" {} \\u0000""#, "[".repeat(40));
    for value in [
        &nest_arrays(31),
        &"9".repeat(1000),
        "-1.5e+1000",
        "[1e-1000,true,null]",
        &brackets_in_text,
    ] {
        save(value).expect_status(200);
    }
    if app.store.is_postgres() {
        assert_eq!(
            app.store.connect_sql().count_rows("draft_revisions WHERE content::jsonb ? 'metadata'"),
            5
        );
    }
}

#[test]
fn order_is_limited_to_10000_lines() {
    let app = App::start();
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let build_content = |count| {
        build_order_with_lines(
            vec![json!({"sku": "A", "quantity": 1, "unit_cost": "0.01"}); count].into(),
        )
    };

    assert_eq!(
        app.agent_a.save_draft(&grant, build_content(10_000)).expect_status(200)["total"],
        "100.00"
    );
    assert_eq!(
        app.agent_a.save_draft(&grant, build_content(10_001)).get_error_pointers(),
        ["/lines"]
    );

    let submitted = app.agent_a.submit_draft(&grant).expect_status(200);
    assert_eq!(submitted["content"]["lines"].as_array().unwrap().len(), 10_000);
}

#[test]
fn invalid_path_query_method_or_api_key_returns_a_problem() {
    let app = App::start();
    let draft = app.create_draft();

    assert_eq!(
        app.merchant.get("/v1/drafts?staus=open&limit=1001&cursor=x").get_error_pointers(),
        ["/cursor", "/limit", "/staus"]
    );
    assert_eq!(app.merchant.get(&format!("{}?x=1", draft.path)).get_error_pointers(), ["/x"]);
    assert_eq!(app.merchant.get("/v1/drafts?supplier=%00").get_error_pointers(), ["/supplier"]);
    for path in ["/v1/drafts/%00", "/v1/drafts/7", "/v1/nothing", &draft.build_path("revisions/x")]
    {
        app.merchant.get(path).expect_error(404, "not_found");
    }
    app.merchant.request("PATCH", &draft.path).send().expect_error(405, "method_not_allowed");
    app.server.create_client("").get(&draft.path).expect_error(401, "unauthenticated");
    app.server.create_client("df_unknown").get(&draft.path).expect_error(401, "unauthenticated");
}
