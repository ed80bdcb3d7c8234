//! The conditions under which each flag is and is not set.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::{collect_field, create_draft_with_lines, save_lines};
use crate::support::{App, Draft, build_order, build_order_with_lines, get_string};

const NO_FLAGS: [&str; 0] = [];

/// Returns the review's flags as `code` or `code sku`, and asserts that the list has the same
/// codes.
#[track_caller]
fn read_flags(app: &App, draft: &Draft) -> Vec<String> {
    let flags = app.analyst.get(&draft.build_path("review")).expect_status(200)["flags"].clone();
    let listed =
        app.analyst.get("/v1/drafts").items().into_iter().find(|item| item["id"] == draft.id);
    let sort_codes = |codes: &Value| {
        codes.as_array().unwrap().iter().map(get_string).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(sort_codes(&listed.unwrap()["flags"]), sort_codes(&collect_field(&flags, "code")));
    let format_flag = |flag: &Value| match flag["sku"].as_str() {
        Some(sku) => format!("{} {sku}", get_string(&flag["code"])),
        None => get_string(&flag["code"]),
    };
    flags.as_array().unwrap().iter().map(format_flag).collect()
}

fn build_line(sku: &str, quantity: &str, cost: &str) -> Value {
    json!({"sku": sku, "quantity": quantity, "unit_cost": cost})
}

fn build_order_for_destination(destination: &str, lines: Value) -> Value {
    let mut content = build_order_with_lines(lines);
    content["destination"] = json!(destination);
    content
}

#[test]
fn line_flags_do_not_modify_lines() {
    let app = App::start();
    let lines = json!([
        {"sku": "FREE", "quantity": "1", "unit_cost": "0"},
        {"sku": "UNKNOWN", "quantity": "1"},
        {"sku": "ENOUGH", "quantity": "24", "unit_cost": "1", "min_quantity": "24"},
        {"sku": "FEW", "quantity": "23.9", "unit_cost": "1", "min_quantity": "24"},
        {"sku": "PACKS", "quantity": "1.05", "unit_cost": "1", "pack_size": "0.35"},
        {"sku": "BROKEN", "quantity": "1.06", "unit_cost": "1", "pack_size": "0.35"},
        {"sku": "LOOSE", "quantity": "1", "unit_cost": "1", "pack_size": "0"},
        build_line("free", "1", "1"),
        build_line("FREE", "1", "1"),
    ]);
    let draft = create_draft_with_lines(&app.agent_a, lines.clone());

    let expected =
        ["unpriced UNKNOWN", "below_minimum FEW", "not_pack_multiple BROKEN", "repeated_sku FREE"];
    assert_eq!(read_flags(&app, &draft), expected);
    assert_eq!(
        app.merchant.decide_draft(&draft, "approve").expect_status(200)["content"]["lines"],
        lines
    );
    assert_eq!(read_flags(&app, &draft), NO_FLAGS);
}

#[test]
fn overlap_requires_same_sku_and_destination_on_active_or_recent_draft() {
    let app = App::start();
    let build_create_body = |destination, sku| json!({"content": build_order_for_destination(destination, json!([build_line(sku, "1", "1")]))});
    let draft = app.agent_a.create_draft(build_create_body("Leeds", "A"));
    app.agent_a.create_draft(build_create_body("York", "A"));
    app.agent_a.create_draft(build_create_body("Leeds", "a"));
    assert_eq!(read_flags(&app, &draft), NO_FLAGS);

    for resolution in ["decline", "cancel", "delete", "move", "age"] {
        let other = app.agent_a.create_draft(build_create_body("Leeds", "A"));
        if ["cancel", "age"].contains(&resolution) {
            app.merchant.decide_draft(&other, "approve").expect_status(200);
        }
        assert_eq!(read_flags(&app, &draft), ["overlap A"], "{resolution}");
        let detail =
            get_string(&app.merchant.get(&draft.build_path("review"))["flags"][0]["detail"]);
        assert!(
            detail.contains(&get_string(&app.merchant.read_draft(&other)["number"])),
            "{detail}"
        );
        match resolution {
            "delete" => drop(
                app.merchant.build_if_match_request("DELETE", "", &other).send().expect_status(204),
            ),
            "move" => drop(
                app.merchant
                    .edit_draft(&other, build_create_body("Hull", "A")["content"].take())
                    .expect_status(200),
            ),
            "age" => {
                let fourteen_days_ago = "overlaps_until_seconds - 14 * 86400";
                let expire_overlap =
                    format!("UPDATE draft_skus SET overlaps_until_seconds = {fourteen_days_ago}");
                app.store.connect_sql().execute(&expire_overlap).unwrap();
            }
            decision => drop(app.merchant.decide_draft(&other, decision).expect_status(200)),
        }
        assert_eq!(read_flags(&app, &draft), NO_FLAGS, "{resolution}");
    }
}

#[test]
fn overlap_is_detected_on_every_line() {
    let app = App::start();
    let create_with_skus = |skus: &[&str]| {
        create_draft_with_lines(
            &app.agent_a,
            skus.iter().map(|sku| build_line(sku, "1", "1")).collect(),
        )
    };
    let first = create_with_skus(&["A", "Y", "Z"]);
    let second = create_with_skus(&["B", "Y"]);
    let disjoint = create_with_skus(&["C", "D"]);
    let third = create_with_skus(&["Z", "E"]);

    assert_eq!(read_flags(&app, &first), ["overlap Y", "overlap Z"]);
    assert_eq!(read_flags(&app, &second), ["overlap Y"]);
    assert_eq!(read_flags(&app, &third), ["overlap Z"]);
    assert_eq!(read_flags(&app, &disjoint), NO_FLAGS);
}

#[test]
fn jumps_compare_with_last_approved_order() {
    let app = App::start();
    let approve = |quantity, cost| {
        let content =
            build_order_for_destination("Elsewhere", json!([build_line("A", quantity, cost)]));
        let draft = app.agent_a.create_draft(json!({"content": content}));
        app.merchant.decide_draft(&draft, "approve").expect_status(200);
        draft
    };
    approve("900", "1");
    let last = approve("30", "10");
    let draft = app.create_draft();
    let cases: [(_, _, &[&str]); 6] = [
        ("89.9", "11.99", &[]),
        ("10.1", "8.01", &[]),
        ("90", "10", &["quantity_jump A"]),
        ("10", "10", &["quantity_jump A"]),
        ("30", "12", &["cost_jump A"]),
        ("30", "8", &["cost_jump A"]),
    ];
    for (quantity, cost, expected) in cases {
        save_lines(&app.agent_a, &draft, json!([build_line("A", quantity, cost)]));
        assert_eq!(read_flags(&app, &draft), expected, "{quantity} at {cost}");
    }

    let mut in_yen = build_order_with_lines(json!([build_line("A", "30", "1500")]));
    in_yen["currency"] = json!("JPY");
    app.merchant.edit_draft(&draft, in_yen).expect_status(200);
    assert_eq!(read_flags(&app, &draft), NO_FLAGS);
    app.merchant.decide_draft(&last, "cancel").expect_status(200);
    assert_eq!(read_flags(&app, &draft), ["quantity_jump A"]);
}

#[test]
fn other_tenants_orders_set_no_flags() {
    let app = App::start();
    let build_other_tenant_body = || json!({"merchant": "other", "content": build_order_with_lines(json!([build_line("AR-5381", "900", "99")]))});
    app.admin
        .decide_draft(&app.admin.create_draft(build_other_tenant_body()), "approve")
        .expect_status(200);
    let open_draft = app.admin.create_draft(build_other_tenant_body());

    assert_eq!(read_flags(&app, &app.create_draft()), NO_FLAGS);
    assert_eq!(read_flags(&app, &open_draft), ["overlap AR-5381"]);
    app.merchant.get(&open_draft.build_path("review")).expect_error(404, "not_found");
}

#[test]
fn reverting_a_merchant_edit_is_flagged() {
    let app = App::start();
    // The second draft is too large to be loaded in a batch with others.
    for padding in [0, 4_000] {
        let build_padding_line = |index| json!({"sku": format!("P{index}"), "quantity": 1, "unit_cost": 1, "reason": "x".repeat(padding)});
        let add_padding_lines = |lines: [Value; 4]| {
            lines.into_iter().chain((0..10).map(build_padding_line)).collect::<Value>()
        };
        let proposed = [
            build_line("CUT", "48", "1"),
            build_line("CHEAP", "1", "9"),
            build_line("DROPPED", "1", "1"),
            build_line("OWN", "1", "1"),
        ];
        let edited = [
            build_line("CUT", "24", "1"),
            build_line("CHEAP", "1", "8"),
            build_line("ADDED", "1", "1"),
            build_line("OWN", "1", "1"),
        ];
        let draft = app.create_draft();
        save_lines(&app.agent_a, &draft, add_padding_lines(proposed.clone()));
        app.merchant
            .edit_draft(&draft, build_order_with_lines(add_padding_lines(edited.clone())))
            .expect_status(200);
        app.merchant.decide_draft(&draft, "return").expect_status(200);
        assert_eq!(read_flags(&app, &draft), NO_FLAGS);

        let mut without_reverts = edited;
        without_reverts[3] = build_line("OWN", "2", "2");
        save_lines(&app.agent_a, &draft, add_padding_lines(without_reverts));
        assert_eq!(read_flags(&app, &draft), NO_FLAGS);

        save_lines(&app.agent_a, &draft, add_padding_lines(proposed));
        let skus = ["CUT", "CHEAP", "DROPPED", "ADDED"];
        assert_eq!(
            read_flags(&app, &draft),
            skus.map(|sku| format!("reverts_merchant_edit {sku}"))
        );
        app.merchant.decide_draft(&draft, "decline").expect_status(200);
    }
}

#[test]
fn overdue_starts_the_day_after_order_by() {
    let app = App::start();
    let draft = app.create_draft();
    // Adds a minute, so that the date cannot change during the test.
    let today = (Utc::now() + TimeDelta::minutes(1)).date_naive();
    let yesterday = Utc::now().date_naive() - TimeDelta::days(1);
    for (date, expected) in [(today, &[][..]), (yesterday, &["overdue"])] {
        let mut content = build_order(1);
        content["order_by"] = json!(date);
        app.merchant.edit_draft(&draft, content).expect_status(200);
        assert_eq!(read_flags(&app, &draft), expected);
    }
}

#[test]
fn stuck_lasts_from_fifth_expiry_until_return() {
    let app = App::start();
    let draft = app.create_draft();
    for _ in 0..5 {
        assert_eq!(read_flags(&app, &draft), NO_FLAGS);
        app.agent_a.acquire_lease(&draft);
        assert_eq!(read_flags(&app, &draft), NO_FLAGS);
        app.store.connect_sql().execute("UPDATE drafts SET lease_seconds = 0").unwrap();
    }
    assert_eq!(read_flags(&app, &draft), ["stuck"]);
    app.merchant.decide_draft(&draft, "return").expect_status(200);
    assert_eq!(read_flags(&app, &draft), NO_FLAGS);
}
