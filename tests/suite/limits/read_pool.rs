//! The store's read connection pool, which all API keys share.

use std::{thread, time::Duration};

use super::create_large_draft;
use crate::support::{App, TestStore, run_in_parallel, wait_until};

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_connection_is_closed_after_large_read() {
    let app = App::start_with(TestStore::postgres());
    let small = app.create_draft();
    let large = create_large_draft(&app);
    let mut sql = app.store.connect_sql();
    let mut count_ended_sessions = || {
        let query = "SELECT sessions - numbackends AS ended FROM pg_stat_database
                       WHERE datname = current_database()";
        sql.query_rows(query)[0]["ended"].as_i64().unwrap()
    };

    for _ in 0..20 {
        app.agent_a.read_draft(&small);
    }
    assert!(count_ended_sessions() < 10);
    for _ in 0..20 {
        app.agent_a.read_draft(&large);
    }
    wait_until("each large read has ended its session", || {
        (count_ended_sessions() >= 20).then_some(())
    });
}

/// Makes every audit search with `since` run until it is interrupted.
fn slow_down_audit_searches(app: &App) {
    let infinite_count =
        "(WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers)
                          SELECT count(*) FROM numbers)";
    let statements = format!(
        "DROP TABLE audit_blocks;
         CREATE VIEW audit_blocks AS SELECT started_at AS earliest, started_at AS latest,
             {infinite_count} AS first_id FROM epochs"
    );
    app.store.connect_sql().execute(&statements).unwrap();
}

#[test]
fn slow_reads_are_interrupted_without_starving_other_api_keys() {
    let app = App::start();
    let draft = app.create_draft();
    slow_down_audit_searches(&app);

    let responses = run_in_parallel(9, |index| match index {
        0..8 => [&app.analyst, &app.admin][index % 2].get("/v1/audit?since=2020-01-01"),
        _ => {
            thread::sleep(Duration::from_millis(500));
            app.agent_a.get(&draft.path)
        }
    });

    let statuses: Vec<_> = responses.iter().map(|response| response.status).collect();
    assert_eq!(statuses, [503, 503, 503, 503, 503, 503, 503, 503, 200]);
    // If its queries had not been interrupted, they would still use this API key's whole read
    // budget.
    app.analyst.read_draft(&draft);
}
