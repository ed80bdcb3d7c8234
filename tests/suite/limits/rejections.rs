//! Audit events for repeatedly rejected requests are rate limited.

use serde_json::json;

use crate::support::{
    App, Grant, Response, assert_fields, build_order, run_in_parallel, wait_until,
};

const REJECTION_LIMIT: usize = 100;

#[track_caller]
fn assert_rate_limited(response: &Response, rejected_as: &str) {
    let problem = response.expect_error(429, "rate_limited");
    let retry_after: i64 = response.header("retry-after").unwrap().parse().unwrap();
    assert!((3000..=3600).contains(&retry_after), "{retry_after}");
    assert_fields(
        &problem,
        json!({"rejected_as": rejected_as, "retry_after_seconds": retry_after}),
    );
}

fn count_rejections(app: &App) -> usize {
    app.store.connect_sql().count_rows("audit_events WHERE kind = 'rejection'").try_into().unwrap()
}

#[test]
fn stale_token_is_audited_100_times_per_hour_across_instances_and_restarts() {
    let mut app = App::start();
    let stale = app.agent_a.acquire_lease(&app.create_draft());
    let also_stale = app.agent_a.take_over_lease(&stale);
    let current = app.agent_a.take_over_lease(&also_stale);
    let other_instance = app.store.is_postgres().then(|| app.store.start_server());
    let agents = [
        app.agent_a.clone(),
        app.agent_b.for_server(other_instance.as_ref().unwrap_or(&app.server)),
    ];

    let statuses = run_in_parallel(6, |index| {
        Vec::from_iter(
            (0..20).map(|_| agents[index % 2].save_draft(&stale, build_order(480)).status),
        )
    });

    let count_status =
        |expected| statuses.concat().into_iter().filter(|status| *status == expected).count();
    assert_eq!([409, 429].map(count_status), [REJECTION_LIMIT, 20]);
    app.server.stop();
    app.server.restart();
    assert_rate_limited(&app.agent_a.renew_lease(&stale), "stale_token");
    assert_eq!(count_rejections(&app), REJECTION_LIMIT);
    app.agent_a.save_draft(&also_stale, build_order(480)).expect_error(409, "stale_token");
    app.agent_a.save_draft(&current, build_order(2)).expect_status(200);
    app.store.run_command(&["verify"]);
}

#[test]
fn other_rejections_are_limited_per_api_key_and_draft() {
    let app = App::start();
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let forge_grant = |index: usize| Grant { token: format!("forged-{index}"), ..grant.clone() };
    let supersede = || app.agent_a.post(&grant.draft.build_path("lease"), json!({"supersedes": 7}));
    for index in 0..REJECTION_LIMIT / 2 {
        app.agent_a
            .save_draft(&forge_grant(index), build_order(480))
            .expect_error(403, "invalid_token");
        supersede().expect_error(409, "stale_token");
    }

    assert_rate_limited(
        &app.agent_a.save_draft(&forge_grant(REJECTION_LIMIT), build_order(480)),
        "invalid_token",
    );
    assert_rate_limited(&supersede(), "stale_token");

    assert_eq!(count_rejections(&app), REJECTION_LIMIT);
    app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);
    app.agent_b.save_draft(&forge_grant(0), build_order(480)).expect_error(403, "invalid_token");
    let on_other_draft = Grant { draft: app.create_draft(), ..forge_grant(0) };
    app.agent_a.save_draft(&on_other_draft, build_order(480)).expect_error(403, "invalid_token");
}

#[test]
fn rate_limit_allows_valid_requests_and_expires() {
    let mut app = App::start();
    let agent = app.agent_a.clone();
    let mut sql = app.store.connect_sql();
    let grant = agent.acquire_lease(&app.create_draft());
    let save_with_wrong_etag = || {
        agent
            .build_fenced_request("PUT", "", &grant)
            .header("If-Match", "9-0")
            .json(build_order(480))
            .send()
    };
    for _ in 0..REJECTION_LIMIT {
        save_with_wrong_etag().expect_error(412, "revision_mismatch");
    }
    assert_rate_limited(&save_with_wrong_etag(), "revision_mismatch");
    agent.save_draft(&grant, build_order(2)).expect_status(200);

    let end_window = "UPDATE rejection_counters SET window_ends_at = '2020-01-01T00:00:00.000000Z'";
    sql.execute(end_window).unwrap();

    save_with_wrong_etag().expect_error(412, "revision_mismatch");
    assert_eq!(sql.count_rows("rejection_counters WHERE rejection_count = 1"), 1);
    sql.execute(end_window).unwrap();
    // Clean-up runs at start-up, and then every minute.
    app.server.stop();
    app.server.restart();
    wait_until("the counter is removed", || {
        (sql.count_rows("rejection_counters") == 0).then_some(())
    });
}
