//! The analyst views, and the SQL queries extracted from `docs/audit.md`.

use chrono::DateTime;
use serde_json::{Value, json};

use crate::support::{App, Grant, assert_fields, build_order, get_string, wait_until};

/// Returns the query for this database under the heading that starts with `heading`.
fn extract_documented_query(app: &App, heading: &str) -> String {
    let mut sections = include_str!("../../../docs/audit.md").split("\n### ");
    let section = sections.find(|section| section.starts_with(heading)).unwrap();
    let other_dialect = if app.store.is_postgres() { "-- SQLite" } else { "-- PostgreSQL" };
    let query =
        section.split("```sql\n").skip(1).find(|query| !query.starts_with(other_dialect)).unwrap();
    query.split_once(";\n```").unwrap().0.to_owned()
}

fn run_documented_query(app: &App, heading: &str) -> Vec<Value> {
    app.store.connect_sql().query_rows(&extract_documented_query(app, heading))
}

/// Parses a total, which is text or a float on SQLite, and a number on PostgreSQL.
fn parse_number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| get_string(value).parse().unwrap())
}

#[test]
fn stall_query_reports_counts_and_durations() {
    let app = App::start();
    let acquire_short_lease = |holder| {
        app.agent_a
            .acquire_lease_with(&app.create_draft(), json!({"holder": holder, "ttl_seconds": 1}))
    };
    let stalled = ["slow", "slow", "gone"].map(acquire_short_lease);
    for Grant { draft, .. } in &stalled {
        let acquire = || {
            (app.agent_b.post(&draft.build_path("lease"), json!({})).status == 201).then_some(())
        };
        wait_until("the lease expires", acquire);
    }
    app.agent_b.take_over_lease(&app.agent_a.acquire_lease(&app.create_draft()));
    app.agent_a.save_draft(&stalled[0], build_order(2)).expect_status(409);
    app.agent_a.save_draft(&stalled[0], build_order(2)).expect_status(409);

    let rows = run_documented_query(&app, "Which agents stall");

    assert_eq!(rows.len(), 2);
    assert_fields(&rows[0], json!({"agent": "slow", "stalls": 2}));
    assert_fields(&rows[1], json!({"agent": "gone", "stalls": 1, "latest_return_seconds": null}));
    let events = app.list_events(&stalled[0].draft);
    let get_event_time = |index: usize| {
        DateTime::parse_from_rfc3339(&get_string(&events[index]["occurred_at"])).unwrap()
    };
    let stall_seconds = (get_event_time(3) - get_event_time(2)).as_seconds_f64();
    assert!((parse_number(&rows[0]["latest_return_seconds"]) - stall_seconds).abs() < 0.002);
    assert!((0.0..60.0).contains(&parse_number(&rows[0]["longest_wait_for_takeover_seconds"])));
}

#[test]
fn rejected_value_query_sums_last_week_by_currency() {
    let app = App::start();
    let mut in_yen = build_order(400);
    in_yen["currency"] = json!("JPY");
    for contents in [vec![build_order(4), build_order(481)], vec![build_order(3)], vec![in_yen]] {
        let stale = app.agent_a.acquire_lease(&app.create_draft());
        let current = app.agent_b.take_over_lease(&stale);
        for content in contents {
            app.agent_a.save_draft(&stale, content).expect_status(409);
        }
        app.agent_b
            .build_fenced_request("PUT", "", &current)
            .header("If-Match", "0")
            .json(build_order(9))
            .send()
            .expect_status(412);
        app.agent_a
            .save_draft(&Grant { token: "99".to_owned(), ..stale }, build_order(9))
            .expect_status(403);
    }
    let insert_old_rejection = "INSERT INTO audit_events
        (id, occurred_at, epoch, draft_id, kind, reason, generation, attempted_total, attempted_currency)
        VALUES (1000, '2020-01-01T00:00:00.000000Z', 'e', 'd', 'rejection', 'stale_token', 1, '5.00', 'USD')";
    app.store.connect_sql().execute(insert_old_rejection).unwrap();

    let rows = run_documented_query(&app, "How much order value");

    let parse_row = |row: &Value| {
        (get_string(&row["currency"]), parse_number(&row["orders"]), parse_number(&row["stopped"]))
    };
    let expected = [("JPY".to_owned(), 1.0, 1000.0), ("USD".to_owned(), 2.0, 1210.0)];
    assert_eq!(rows.iter().map(parse_row).collect::<Vec<_>>(), expected);
}

#[test]
fn takeover_query_finds_drafts_with_more_than_three() {
    let app = App::start();
    let [_, contested] = [3, 4].map(|takeovers| {
        let first = app.agent_a.acquire_lease(&app.create_draft());
        (0..takeovers).fold(first, |grant, _| app.agent_b.take_over_lease(&grant)).draft
    });

    let number = &app.merchant.read_draft(&contested)["number"];
    let expected = json!({"number": number, "supplier": "Litware, Inc.", "takeovers": 4});
    assert_eq!(run_documented_query(&app, "Which drafts changed hands"), [expected]);
}

#[test]
fn approval_query_reports_approver_and_revision() {
    let app = App::start();
    let draft = app.create_draft();
    app.agent_b.save_draft(&app.agent_b.acquire_lease(&draft), build_order(48)).expect_status(200);
    let approved = app.merchant.decide_draft(&draft, "approve").expect_status(200);
    app.admin.decide_draft(&app.create_draft(), "approve").expect_status(200);

    let query = extract_documented_query(&app, "Who approved")
        .replace("PO-7K3M9Q2X", &get_string(&approved["number"]));
    let rows = app.store.connect_sql().query_rows(&query);

    assert_eq!((rows.len(), parse_number(&rows[0]["total"])), (1, 120.0));
    assert_fields(
        &rows[0],
        json!({"approved_by": "merchant", "revision": 2, "etag": approved["etag"], "written_by": "agent-b"}),
    );
}

#[test]
fn correction_query_counts_merchant_corrections_per_agent() {
    let app = App::start();
    let save_as_agent_b = || {
        let grant = app.agent_b.acquire_lease(&app.create_draft());
        app.agent_b.save_draft(&grant, build_order(480)).expect_status(200);
        grant.draft
    };
    let edited = save_as_agent_b();
    app.merchant.edit_draft(&edited, build_order(48)).expect_status(200);
    app.merchant.edit_draft(&edited, build_order(47)).expect_status(200);
    app.merchant.decide_draft(&edited, "approve").expect_status(200);
    app.merchant.decide_draft(&save_as_agent_b(), "return").expect_status(200);
    app.merchant.decide_draft(&save_as_agent_b(), "approve").expect_status(200);
    app.merchant.decide_draft(&app.create_draft(), "approve").expect_status(200);
    save_as_agent_b();

    assert_eq!(
        run_documented_query(&app, "Which agent's drafts"),
        [
            json!({"agent": "agent-b", "reviewed": 3, "corrected": 2}),
            json!({"agent": "agent-a", "reviewed": 1, "corrected": 0}),
        ]
    );
}

#[test]
fn views_link_rejections_to_takeovers_and_order_saves() {
    let app = App::start();
    let released = app.agent_a.acquire_lease(&app.create_draft());
    app.agent_a.release_lease(&released).expect_status(204);
    let displaced = app.agent_a.acquire_lease(&released.draft);
    app.agent_a.save_draft(&displaced, build_order(2)).expect_status(200);
    app.agent_b.take_over_lease(&app.agent_b.take_over_lease(&displaced));
    app.agent_a.renew_lease(&released).expect_status(409);
    app.agent_a.renew_lease(&displaced).expect_status(409);
    app.merchant.edit_draft(&released.draft, build_order(3)).expect_status(200);
    let mut sql = app.store.connect_sql();

    let first = &sql.query_rows("SELECT * FROM takeovers ORDER BY id")[0];
    assert!(parse_number(&first["seconds_after_expiry"]) < -200.0);
    assert_eq!(
        sql.query_rows("SELECT generation, takeover_id FROM rejections ORDER BY id"),
        [
            json!({"generation": 1, "takeover_id": null}),
            json!({"generation": 2, "takeover_id": first["id"]})
        ]
    );
    let timeline =
        sql.query_rows("SELECT kind FROM draft_timeline ORDER BY occurred_at, revision, event_id");
    assert_eq!(
        timeline.iter().map(|row| get_string(&row["kind"])).collect::<Vec<_>>().join(" "),
        "created granted released granted saved takeover takeover rejection rejection edited"
    );
}
