//! `draftfence verify` accepts a valid history, and reports each violation in a modified one.

use std::thread;

use serde_json::{Value, json};

use crate::support::{App, Draft, build_order, build_order_with_lines, run_in_parallel};

/// Creates a draft with revision 2 by agent-a at generation 1, and revisions 3 and 4 by agent-b at
/// generation 2, followed by a rejection, a merchant edit and the approval of revision 5.
fn create_approved_draft_with_takeover(app: &App) -> Draft {
    let draft = app.create_draft();
    let grant_a = app.agent_a.acquire_lease(&draft);
    app.agent_a.save_draft(&grant_a, build_order(2)).expect_status(200);
    let grant_b = app.agent_b.take_over_lease(&grant_a);
    app.agent_b.save_draft(&grant_b, build_order(3)).expect_status(200);
    app.agent_b.save_draft(&grant_b, build_order(4)).expect_status(200);
    app.agent_a.save_draft(&grant_a, build_order(480)).expect_error(409, "stale_token");
    app.agent_b.submit_draft(&grant_b).expect_status(200);
    app.merchant.edit_draft(&draft, build_order(5)).expect_status(200);
    app.merchant.decide_draft(&draft, "approve").expect_status(200);
    draft
}

/// Drops the append-only triggers, which requires database ownership.
fn drop_append_only_triggers(app: &App) {
    let mut sql = app.store.connect_sql();
    if app.store.is_postgres() {
        return sql
            .execute("SET client_min_messages = error; DROP FUNCTION refuse_change CASCADE")
            .unwrap();
    }
    for trigger in sql.query_rows("SELECT name FROM sqlite_schema WHERE type = 'trigger'") {
        sql.execute(&format!("DROP TRIGGER {}", trigger["name"])).unwrap();
    }
}

#[test]
fn each_violation_is_reported_with_its_draft() {
    let update_revision = |assignments: &str, number| {
        format!("UPDATE draft_revisions SET {assignments} WHERE revision = {number} AND draft_id")
    };
    let delete_event =
        |kind: &str| format!("DELETE FROM audit_events WHERE kind = '{kind}' AND draft_id");
    let update_draft = |assignments: &str| format!("UPDATE drafts SET {assignments} WHERE id");
    let corruptions = [
        (
            update_revision("generation = 1, holder = 'agent-a'", 4),
            1,
            "below the high-water generation, 2",
        ),
        // Also detected in place of the successor's first write, because the takeover precedes it.
        (
            update_revision("generation = 1, holder = 'agent-a'", 3),
            1,
            "below the high-water generation, 2",
        ),
        (update_draft("high_water_generation = 1"), 1, "lowers the high-water generation"),
        (update_revision("holder = 'agent-a'", 4), 5, "granted to \"agent-b\""),
        (update_revision("generation = 2, holder = 'agent-b'", 5), 5, "whose grant had ended"),
        (
            "UPDATE audit_events SET generation = 1 WHERE kind = 'takeover' AND draft_id".into(),
            5,
            "grants generation 1",
        ),
        (delete_event("takeover"), 6, "the grant of generation 2"),
        (delete_event("created"), 6, "its creation"),
        (delete_event("edited"), 6, "revision 5, which has no grant"),
        ("DELETE FROM drafts WHERE id".into(), 6, "no row in drafts"),
        (delete_event("approved"), 8, "it is approved, but"),
        (
            update_revision("content = replace(content, 'AR-5381', 'AR-0000')", 5),
            8,
            "does not match its etag",
        ),
        (
            "DELETE FROM draft_revisions WHERE revision = 5 AND draft_id".into(),
            8,
            "5 to 5 are missing",
        ),
        (update_draft("total = '1200.00'"), 8, "etag or total"),
        (update_draft("status = 'open'"), 8, "its events leave it approved"),
        (
            "INSERT INTO draft_revisions
                 (draft_id, revision, etag, actor, currency, total, created_at, content)
             SELECT draft_id, 6, etag, actor, currency, total, created_at, content
             FROM draft_revisions WHERE revision = 1 AND draft_id"
                .into(),
            8,
            "revision 6 changes the draft",
        ),
    ];
    let app = App::start();
    let drafts: Vec<_> =
        corruptions.iter().map(|_| create_approved_draft_with_takeover(&app)).collect();
    let untouched = create_approved_draft_with_takeover(&app);
    assert!(
        app.store.run_command(&["verify"]).contains("17 drafts, 85 revisions and 119 audit events")
    );

    drop_append_only_triggers(&app);
    for ((change, ..), draft) in corruptions.iter().zip(&drafts) {
        app.store.connect_sql().execute(&format!("{change} = '{}'", draft.id)).unwrap();
    }
    let output = app.store.build_command(&["verify"]).output().unwrap();

    let report = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    for ((change, guarantee, detail), draft) in corruptions.iter().zip(&drafts) {
        let prefix = format!("draft {} violates guarantee {guarantee} ", draft.id);
        let is_reported =
            report.lines().any(|line| line.starts_with(&prefix) && line.contains(detail));
        assert!(is_reported, "{change} = {}\n{report}", draft.id);
    }
    assert!(!report.contains(&untouched.id), "{report}");
}

#[test]
fn deleted_rejection_is_reported_as_a_gap() {
    let app = App::start();
    create_approved_draft_with_takeover(&app);
    drop_append_only_triggers(&app);
    app.store.connect_sql().execute("DELETE FROM audit_events WHERE kind = 'rejection'").unwrap();

    let output = app.store.build_command(&["verify"]).output().unwrap();

    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stdout).unwrap().contains("audit rows 5 to 5 are missing"));
}

#[test]
fn multi_page_history_passes_during_concurrent_writes() {
    let app = App::start();
    let many_lines: Vec<Value> =
        (0..1000).map(|sku| json!({"sku": format!("S{sku}"), "quantity": 1})).collect();
    let shared_grant = app.agent_a.acquire_lease(&app.create_draft());
    app.agent_a
        .save_draft(&shared_grant, build_order_with_lines(many_lines.into()))
        .expect_status(200);
    let write_history = |_| {
        for _ in 0..66 {
            app.agent_a.create_draft(json!({"content": build_order(1), "lease": {}}));
            app.agent_a.save_draft(&shared_grant, build_order(2)).expect_status(200);
        }
    };

    thread::scope(|scope| {
        let writers = scope.spawn(|| run_in_parallel(16, write_history));
        while !writers.is_finished() {
            app.store.run_command(&["verify"]);
        }
    });

    assert!(
        app.store
            .run_command(&["verify"])
            .contains("1057 drafts, 2114 revisions and 2114 audit events")
    );
}

/// `verify` reads 250 events per page, and reports a violation if it reads a draft's events out of
/// order or misses one.
#[test]
fn mixed_events_are_read_once_in_order_across_pages() {
    let app = App::start();
    let cycle_counts = [0, 1, 130, 0, 49, 50, 51, 30, 30, 0];
    let drafts = cycle_counts.map(|_| app.create_draft());
    run_in_parallel(drafts.len(), |index| {
        for _ in 0..cycle_counts[index] {
            let superseded = app.agent_a.acquire_lease(&drafts[index]);
            let successor = app.agent_b.take_over_lease(&superseded);
            app.agent_a.renew_lease(&superseded).expect_error(409, "stale_token");
            app.agent_b.release_lease(&successor).expect_status(204);
            app.agent_a.renew_lease(&superseded).expect_error(409, "stale_token");
        }
    });

    let report = app.store.run_command(&["verify"]);

    let event_count = drafts.len() + 5 * cycle_counts.iter().sum::<usize>();
    assert!(report.contains(&format!(" {event_count} audit events")), "{report}");
}

#[test]
fn verify_requires_an_existing_store() {
    let store = crate::support::TestStore::new();

    let error = store.run_failing_command(&["verify"]);

    assert!(error.contains("no store") || error.contains("no draftfence store"), "{error}");
    assert!(!store.path("store.db").exists());
}
