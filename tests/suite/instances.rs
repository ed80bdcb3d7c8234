//! Several instances on one PostgreSQL server, when an instance or the database stops.

use std::{
    collections::HashSet,
    thread,
    time::{Duration, Instant},
};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{
    App, Grant, Server, TestStore, build_order, cluster::Cluster, get_string, run_in_parallel,
    wait_until,
};

/// The documented limits. They depend on timeouts, not on the machine's speed.
const OUTAGE_RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
const TAKEOVER_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `test` on a new cluster: with direct connections, then through PgBouncer.
fn run_direct_and_pooled(test: impl Fn(&Cluster, App)) {
    let cluster = Cluster::start();
    test(&cluster, App::start_with(cluster.create_store()));
    let reset_schema =
        "SET client_min_messages = error; DROP SCHEMA public CASCADE; CREATE SCHEMA public";
    cluster.connect_sql().execute(reset_schema).unwrap();
    let (_pgbouncer, url) = cluster.start_pgbouncer();
    test(&cluster, App::start_with(TestStore::from_database(&url)));
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn concurrent_takeovers_on_three_instances_get_unique_generations() {
    run_direct_and_pooled(|_, app| {
        let servers = [&app.server, &app.store.start_server(), &app.store.start_server()];
        let mut grant = app.agent_a.acquire_lease(&app.create_draft());
        let mut generations = HashSet::from([grant.generation]);

        for _ in 0..10 {
            let select_agent = |index: usize| app.agent_b.for_server(servers[index % 3]);
            let takeover = json!({"supersedes": grant.generation});
            let responses = run_in_parallel(6, |index| {
                select_agent(index).post(&grant.draft.build_path("lease"), takeover.clone())
            });
            let (granted, rejected): (Vec<_>, Vec<_>) =
                responses.iter().partition(|response| response.status == 201);
            assert_eq!(granted.len(), 1);
            for response in rejected {
                response.expect_error(409, "stale_token");
            }

            let stale = std::mem::replace(&mut grant, Grant::from(&granted[0].json));
            assert!(generations.insert(grant.generation));
            run_in_parallel(3, |index| {
                select_agent(index).save_draft(&grant, build_order(48)).expect_status(200);
                select_agent(index)
                    .save_draft(&stale, build_order(480))
                    .expect_error(409, "stale_token");
            });
        }

        assert!(app.store.run_command(&["verify"]).contains("31 revisions"));
    });
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn frozen_instance_cannot_block_takeover_or_commit_after_it() {
    run_direct_and_pooled(|cluster, app| {
        let other_instance = app.store.start_server();
        let mut blocker = cluster.connect_sql();
        let mut monitor = cluster.connect_sql();
        let frozen = app.agent_a.acquire_lease(&app.create_draft());
        let takeover = json!({"supersedes": frozen.generation});
        let agent_b = app.agent_b.for_server(&other_instance);
        // The PUT updates the draft's row, then blocks on this lock to insert its revision.
        blocker.execute("BEGIN; LOCK draft_revisions IN SHARE MODE").unwrap();

        let (response, delay) = thread::scope(|scope| {
            let put = scope.spawn(|| app.agent_a.save_draft(&frozen, build_order(480)));
            let blocked_locks =
                "pg_locks WHERE NOT granted AND relation = 'draft_revisions'::regclass
                           AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'transactionid')";
            wait_until("the PUT locks the row", || {
                (monitor.count_rows(blocked_locks) == 1).then_some(())
            });
            app.server.send_signal("STOP");
            let started = Instant::now();
            blocker.execute("COMMIT").unwrap();
            let take_over = || agent_b.post(&frozen.draft.build_path("lease"), takeover.clone());
            wait_until("the takeover completes", || {
                Some(take_over()).filter(|response| response.status != 503)
            })
            .expect_status(201);
            let delay = started.elapsed();
            app.server.send_signal("CONT");
            (put.join().unwrap(), delay)
        });

        assert!(delay < TAKEOVER_TIMEOUT, "{delay:?}");
        assert!([409, 503].contains(&response.status), "{}", response.text());
        app.agent_a.save_draft(&frozen, build_order(480)).expect_error(409, "stale_token");
        assert_eq!(app.merchant.read_draft(&frozen.draft)["revision"], 1);
    });
}

/// PostgreSQL's idle timeout does not apply to an instance that froze in the middle of a protocol
/// message. A session with an instance's locks and no timeout simulates one.
#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_frozen_transaction_is_terminated_by_another_instance() {
    let app = App::start_with(TestStore::postgres());
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let mut frozen = app.store.connect_sql();
    let mut analyst = app.store.connect_sql();
    analyst.execute("BEGIN; SELECT count(*) FROM audit_events").unwrap();
    let locks = "SELECT pg_advisory_xact_lock_shared(1685218932, 1) FROM drafts FOR UPDATE";
    frozen.execute(&format!("BEGIN; {locks}")).unwrap();

    let started = Instant::now();
    let takeover = json!({"supersedes": grant.generation});
    let take_over = || app.agent_b.post(&grant.draft.build_path("lease"), takeover.clone());
    wait_until("the takeover completes", || {
        Some(take_over()).filter(|response| response.status != 503)
    })
    .expect_status(201);

    assert!(started.elapsed() < TAKEOVER_TIMEOUT);
    assert!(frozen.execute("COMMIT").is_err());
    analyst.execute("COMMIT").unwrap();
}

/// Sends concurrent requests, the first of which still find their API key in the instance's cache.
fn assert_unavailable_in_time(app: &App, grant: &Grant) {
    run_in_parallel(24, |index| {
        let started = Instant::now();
        let response = match index % 4 {
            0 => app.agent_a.save_draft(grant, build_order(480)),
            1 => app.agent_a.get("/readyz"),
            _ => app.agent_a.get(&grant.draft.path),
        };
        let elapsed = started.elapsed();
        response.expect_error(503, "unavailable");
        assert!(elapsed < OUTAGE_RESPONSE_TIMEOUT, "request {index} took {elapsed:?}");
        assert!(response.header("retry-after").is_some());
    });
    app.agent_a.get("/healthz").expect_status(200);
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn database_outage_returns_503_and_recovers() {
    run_direct_and_pooled(|cluster, app| {
        let grant = app.agent_a.acquire_lease(&app.create_draft());

        cluster.stop();
        assert_unavailable_in_time(&app, &grant);
        cluster.restart();

        app.server.wait_until_ready();
        let save = || {
            Some(app.agent_a.save_draft(&grant, build_order(480)))
                .filter(|response| response.status != 503)
        };
        wait_until("the save is not a 503", save).expect_error(409, "epoch_ended");
        app.agent_b
            .save_draft(&app.agent_b.acquire_lease(&grant.draft), build_order(48))
            .expect_status(200);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn database_hang_returns_503_and_keeps_tokens_valid() {
    let cluster = Cluster::start();
    let app = App::start_with(cluster.create_store());
    let processes = cluster.list_process_ids();
    let processes = [processes, cluster.list_process_ids()].concat();
    let grant = app.agent_a.acquire_lease(&app.create_draft());

    cluster.send_signal("STOP", &processes);
    let outage =
        thread::scope(|scope| scope.spawn(|| assert_unavailable_in_time(&app, &grant)).join());
    cluster.send_signal("CONT", &processes);

    assert!(outage.is_ok());
    app.server.wait_until_ready();
    app.agent_a.save_draft(&grant, build_order(48)).expect_status(200);
}

fn parse_expiry(granted: &Value) -> DateTime<Utc> {
    let expires_at = get_string(&granted["expires_at"]);
    assert!(expires_at.ends_with('Z'), "{expires_at}");
    expires_at.parse().unwrap()
}

#[test]
fn lease_starts_when_the_lock_is_acquired() {
    let app = App::start();
    let draft = app.create_draft();
    let mut sql = app.store.connect_sql();
    let postgres = "BEGIN; SELECT 1 FROM drafts FOR UPDATE";
    sql.execute(if app.store.is_postgres() { postgres } else { "BEGIN IMMEDIATE" }).unwrap();

    let (granted, unlocked_at) = thread::scope(|scope| {
        let acquire =
            scope.spawn(|| app.agent_a.post(&draft.build_path("lease"), json!({"ttl_seconds": 1})));
        thread::sleep(Duration::from_secs(2));
        let unlocked_at = Utc::now();
        sql.execute("COMMIT").unwrap();
        (acquire.join().unwrap().expect_status(201), unlocked_at)
    });

    // On PostgreSQL, the attempt that acquires the lock reads the clock shortly before.
    assert!(parse_expiry(&granted) > unlocked_at + TimeDelta::milliseconds(500));
}

#[test]
fn time_zones_do_not_affect_lease_expiry() {
    let mut app = App::start();
    let draft = app.create_draft();
    let mut command = app.store.build_command(&["serve", "--listen", "127.0.0.1:0"]);
    command.env("TZ", "EET-2").env("PGTZ", "Etc/GMT-2");
    if !app.store.is_postgres() {
        app.server.stop();
    }
    let mut utc_plus_2_server = Server::start(command);

    let before = Utc::now();
    let granted = app
        .agent_a
        .for_server(&utc_plus_2_server)
        .post(&draft.build_path("lease"), json!({"ttl_seconds": 3}));
    let expires_at = parse_expiry(&granted.expect_status(201));

    assert!((before..Utc::now()).contains(&(expires_at - TimeDelta::seconds(3))));
    if !app.store.is_postgres() {
        utc_plus_2_server.stop();
        app.server.restart();
    }
    assert_eq!(parse_expiry(&app.merchant.read_draft(&draft)["lease"]), expires_at);
    let mut agents = vec![app.agent_b.clone()];
    agents.extend(app.store.is_postgres().then(|| app.agent_b.for_server(&utc_plus_2_server)));
    let mut agents = agents.iter().cycle();
    wait_until("the lease expires", || {
        let sent_at = Utc::now();
        let response = agents.next()?.post(&draft.build_path("lease"), json!({}));
        let is_granted = response.status == 201;
        assert!(if is_granted { Utc::now() >= expires_at } else { sent_at < expires_at });
        is_granted.then_some(())
    });
}
