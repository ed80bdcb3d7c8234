//! On PostgreSQL, reads scan few rows with or without planner statistics.

use serde_json::json;

use crate::{
    pages::PageSession,
    support::{App, Draft, SqlConnection, TestStore, build_order, wait_until},
};

const DRAFT_COUNT: u64 = 15_000;
/// Far below each table's row count, and above the number of rows that one check's requests return.
const ROWS_READ_MAX: u64 = 8000;
/// A search on two columns first counts the entries of both indexes, up to 20,000 each.
const COUNTED_ENTRIES_MAX: u64 = 40_000;

/// Inserts `DRAFT_COUNT` copies of the approved `template`, each with its four audit events.
fn copy_draft_many_times(sql: &mut SqlConnection, template: &Draft) {
    let id = "'00000000-0000-7000-8000-' || lpad(n::text, 12, '0')";
    let build_copy_statement = |table: &str, id_column: &str, changes: &str| {
        format!(
            "ALTER TABLE {table} SET (autovacuum_enabled = off);
             INSERT INTO {table}
             SELECT (jsonb_populate_record(source, jsonb_build_object('{id_column}', {id}{changes}))).*
             FROM generate_series(1, {DRAFT_COUNT}) AS n, {table} AS source
             WHERE source.{id_column} = '{}' ORDER BY n;",
            template.id
        )
    };
    let statements = [
        build_copy_statement("drafts", "id", ", 'number', n"),
        build_copy_statement("draft_revisions", "draft_id", ""),
        build_copy_statement("draft_skus", "draft_id", ", 'sku', 'SK-' || n"),
        // The template's events are 2 to 5.
        build_copy_statement("audit_events", "draft_id", ", 'id', source.id + 4 * n"),
    ];
    sql.execute(&statements.concat()).unwrap();
}

/// Counts the rows and index entries that `operation` reads. Restarts the server, because a session
/// flushes its statistics when it ends.
fn count_rows_read(app: &mut App, sql: &mut SqlConnection, operation: impl Fn(&App)) -> u64 {
    let mut restart_and_count = |app: &mut App| {
        app.server.stop();
        let sessions = "pg_stat_activity WHERE datname = current_database() AND application_name = 'draftfence'";
        wait_until("the server's sessions end", || (sql.count_rows(sessions) == 0).then_some(()));
        sql.execute("SELECT pg_stat_force_next_flush()").unwrap();
        let query = "SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
                          + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) AS row_count";
        let row_count = sql.query_rows(query)[0]["row_count"].as_u64().unwrap();
        app.server.restart();
        row_count
    };
    let count_before = restart_and_count(app);
    operation(app);
    restart_and_count(app) - count_before
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_reads_scan_few_rows_with_and_without_statistics() {
    let mut app = App::start_with(TestStore::postgres());
    let template = app.agent_a.create_draft(json!({"content": build_order(1)}));
    let mut sql = app.store.connect_sql();
    app.agent_a.submit_draft(&app.agent_a.acquire_lease(&template)).expect_status(200);
    app.merchant.decide_draft(&template, "approve").expect_status(200);
    copy_draft_many_times(&mut sql, &template);
    let block_count = 4 * DRAFT_COUNT / 1024;
    wait_until("all audit blocks are summarised", || {
        (sql.count_rows("audit_blocks") == block_count).then_some(())
    });
    let leased_draft =
        app.agent_b.take_over_lease(&app.agent_a.acquire_lease(&app.create_draft())).draft;
    let session = PageSession::sign_in(&app, &app.merchant);
    let audit_queries = [
        "",
        "kind=approved",
        "kind=rejection",
        "holder=agent-a",
        "holder=agent-b",
        "holder=agent-a&kind=takeover",
        "reason=forced",
        &format!("draft_id={}", leased_draft.id),
    ];
    let draft_queries = ["sku=none", "sku=SK-77", "sku=none&status=approved", "reference=none"];
    let api_paths = [
        audit_queries.map(|query| format!("/v1/audit?{query}")).to_vec(),
        draft_queries.map(|query| format!("/v1/drafts?{query}")).to_vec(),
    ]
    .concat();

    for maintenance in ["SELECT 1", "ANALYZE"] {
        sql.execute(maintenance).unwrap();
        for path in &api_paths {
            let row_count = count_rows_read(&mut app, &mut sql, |app| {
                app.merchant.get(path).expect_status(200);
                app.analyst.get(path).expect_status(200);
            });
            let has_two_broad_columns = path.ends_with("holder=agent-a");
            let limit = ROWS_READ_MAX + if has_two_broad_columns { COUNTED_ENTRIES_MAX } else { 0 };
            assert!(row_count < limit, "{path} read {row_count} rows after {maintenance}");
        }
        for path in ["/activity".to_owned(), format!("/drafts/{}/history", leased_draft.id)] {
            let row_count = count_rows_read(&mut app, &mut sql, |_| {
                drop(session.get(&path).expect_status(200))
            });
            assert!(row_count < ROWS_READ_MAX, "{path} read {row_count} rows after {maintenance}");
        }
    }
}
