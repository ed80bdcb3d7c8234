//! Polling the audit feed returns every event exactly once.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
};

use serde_json::json;

use super::{get_ids, read_feed};
use crate::support::{App, TestStore, build_order, get_string, run_in_parallel, wait_until};

#[test]
fn poller_sees_each_event_once_under_concurrent_writes() {
    const WRITER_COUNT: usize = 8;
    let app = App::start();
    let second_instance = app.store.is_postgres().then(|| app.store.start_server());
    let servers = [&app.server, second_instance.as_ref().unwrap_or(&app.server)];
    let finished = AtomicUsize::new(0);
    let write = |index: usize| {
        let agent = app.agent_a.for_server(servers[index % 2]);
        let mut grant =
            agent.acquire_lease(&agent.create_draft(json!({"content": build_order(1)})));
        for _ in 0..20 {
            let successor = agent.take_over_lease(&grant);
            agent.save_draft(&grant, build_order(2)).expect_status(409);
            grant = successor;
        }
    };
    let poll = |query: &str| {
        let mut events = Vec::new();
        let mut cursor = None;
        for round in 0.. {
            let is_last = finished.load(SeqCst) == WRITER_COUNT;
            events.extend(read_feed(
                &app.analyst.for_server(servers[round % 2]),
                query,
                &mut cursor,
            ));
            if is_last {
                break;
            }
        }
        get_ids(&events)
    };

    let (all_ids, rejections) = thread::scope(|scope| {
        let pollers = (scope.spawn(|| poll("limit=7")), scope.spawn(|| poll("kind=rejection")));
        let write_result = scope.spawn(|| run_in_parallel(WRITER_COUNT, write)).join();
        finished.store(WRITER_COUNT, SeqCst);
        write_result.unwrap();
        (pollers.0.join().unwrap(), pollers.1.join().unwrap())
    });

    assert_eq!(all_ids, (1..=1 + 8 * 42).collect::<Vec<_>>());
    assert_eq!(
        rejections,
        get_ids(&app.store.connect_sql().query_rows("SELECT id FROM rejections ORDER BY id"))
    );
    assert_eq!(rejections.len(), 8 * 20);
}

/// Only PostgreSQL has concurrent writers. A trigger delays one after it has allocated its event
/// id.
#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_events_commit_in_id_order() {
    let app = App::start_with(TestStore::postgres());
    let second_instance = app.store.start_server();
    let mut sql = app.store.connect_sql();
    let mut cursor = None;
    sql.execute(
        "CREATE FUNCTION delay_insert() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
         CREATE TRIGGER delay_insert AFTER INSERT ON audit_events FOR EACH ROW
             WHEN (NEW.actor = 'agent-a') EXECUTE FUNCTION delay_insert()",
    )
    .unwrap();
    let sleeping_sessions =
        "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";

    let mut events = thread::scope(|scope| {
        let delayed_create = scope.spawn(|| app.create_draft());
        wait_until("the delayed event has its id", || {
            (sql.count_rows(sleeping_sessions) > 0 || delayed_create.is_finished()).then_some(())
        });
        app.agent_b.for_server(&second_instance).create_draft(json!({"content": build_order(1)}));
        read_feed(&app.analyst, "kind=created", &mut cursor)
    });
    events.extend(read_feed(&app.analyst, "kind=created", &mut cursor));

    assert_eq!(
        events.iter().map(|event| get_string(&event["actor"])).collect::<Vec<_>>(),
        ["agent-a", "agent-b"]
    );
}

#[test]
fn restore_invalidates_only_cursors_past_the_backup() {
    let mut app = App::start_with(TestStore::sqlite());
    let add_events = |app: &App, count| (0..count).for_each(|_| drop(app.create_draft()));
    let mut older_cursor = None;
    let mut lost_cursor = None;
    add_events(&app, 9);
    read_feed(&app.analyst, "", &mut older_cursor);
    app.store.run_command(&["backup", "backup.db"]);
    add_events(&app, 20);
    read_feed(&app.analyst, "", &mut lost_cursor);
    app.server.stop();
    fs::copy(app.store.path("backup.db"), &app.store.database).unwrap();
    app.server.restart();
    let resume_path = format!("/v1/audit?cursor={}", lost_cursor.unwrap());

    app.analyst.get(&resume_path).expect_error(409, "cursor_lost");
    add_events(&app, 30);

    app.analyst.get(&resume_path).expect_error(409, "cursor_lost");
    app.analyst.get(&format!("{resume_path}&format=csv")).expect_error(409, "cursor_lost");
    assert_eq!(read_feed(&app.analyst, "kind=created", &mut older_cursor).len(), 30);
}

#[test]
fn rejected_content_is_stored_ten_times_per_grant_and_scoped_to_merchant() {
    let app = App::start();
    let draft = app.create_draft();
    let stale = app.agent_a.acquire_lease(&draft);
    app.agent_b.take_over_lease(&stale);
    for quantity in 1..=11 {
        app.agent_a.save_draft(&stale, build_order(quantity)).expect_status(409);
    }
    let rejections = app.analyst.get("/v1/audit?kind=rejection").items();
    let build_event_path = |index: usize| format!("/v1/audit/{}", rejections[index]["id"]);

    assert_eq!(
        app.merchant.get(&build_event_path(9)).expect_status(200)["content"]["lines"][0]["quantity"],
        "10"
    );
    let eleventh = app.merchant.get(&build_event_path(10)).expect_status(200);
    assert_eq!((eleventh.get("content"), &eleventh["attempted_total"]), (None, &json!("27.50")));
    let other_tenant = app.admin.create_api_key("other-tenant", "analyst", Some("globex"));
    other_tenant.get(&build_event_path(0)).expect_error(404, "not_found");
    for query in [String::new(), "merchant=acme".to_owned(), format!("draft_id={}", draft.id)] {
        assert!(other_tenant.get(&format!("/v1/audit?{query}")).items().is_empty());
        assert!(other_tenant.get(&format!("/v1/audit?{query}&format=ndjson")).bytes.is_empty());
    }
    app.agent_a.get("/v1/audit").expect_error(403, "forbidden");
    app.agent_a.get("/v1/audit?format=csv").expect_error(403, "forbidden");
    assert_eq!(app.agent_a.get(&format!("/v1/audit?draft_id={}", draft.id)).items().len(), 14);
}

#[test]
fn invalid_query_parameters_are_all_reported() {
    let response = App::start().analyst.get("/v1/audit?kind=x&since=x&cursor=x&format=x&holdr=x");
    assert_eq!(response.get_error_pointers(), ["/cursor", "/format", "/holdr", "/kind", "/since"]);
}
