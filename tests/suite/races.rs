//! Concurrent agents on a few drafts, while the server is killed and restarted.

use std::{
    collections::HashSet,
    mem::DropGuard,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use serde_json::json;

use crate::support::{App, Client, Draft, Grant, TestStore, build_order, get_string, wait_until};

const AGENT_COUNT: usize = 12;
const KILL_COUNT: usize = 2;
const SAVES_BETWEEN_KILLS: usize = 150;

/// The responses that the agents received.
#[derive(Default)]
struct ResponseLog {
    /// The draft id, ETag and generation of each accepted save.
    saved: Vec<(String, String, i64)>,
    /// The request id of each rejection.
    rejected: Vec<String>,
}

/// Takes over `draft` and saves until rejected. Returns `None` if the takeover or a connection
/// fails.
fn take_over_and_save(
    agent: &Client,
    draft: &Draft,
    response_log: &Mutex<ResponseLog>,
) -> Option<()> {
    let current = agent.request("GET", &draft.path).try_send().ok()?;
    let body = json!({"supersedes": current["high_water_generation"].as_i64()?});
    let acquired = agent.request("POST", &draft.build_path("lease")).json(body).try_send().ok()?;
    let grant = (acquired.status == 201).then(|| Grant::from(&acquired.json))?;
    for quantity in 1..=20 {
        let response = agent
            .build_fenced_request("PUT", "", &grant)
            .json(build_order(quantity))
            .try_send()
            .ok()?;
        let mut response_log = response_log.lock().unwrap();
        match response.status {
            200 => response_log.saved.push((
                draft.id.clone(),
                get_string(&response["etag"]),
                grant.generation,
            )),
            409 => {
                response_log.rejected.push(response.header("x-request-id").unwrap().to_owned());
                break;
            }
            _ => drop(response.expect_error(503, "unavailable")),
        }
    }
    Some(())
}

#[test]
fn responses_are_durable_and_generations_are_monotonic() {
    let mut app = App::start();
    let drafts = [app.create_draft(), app.create_draft(), app.create_draft()];
    let agent = app.agent_a.clone();
    let response_log = Mutex::<ResponseLog>::default();
    let should_stop = AtomicBool::new(false);

    thread::scope(|scope| {
        let _stop_guard =
            DropGuard::new(&should_stop, |should_stop| should_stop.store(true, Relaxed));
        for draft in drafts.iter().cycle().take(AGENT_COUNT) {
            scope.spawn(|| {
                while !should_stop.load(Relaxed) {
                    take_over_and_save(&agent, draft, &response_log)
                        .unwrap_or_else(|| thread::sleep(std::time::Duration::from_millis(2)));
                }
            });
        }
        for round in 1..=KILL_COUNT + 1 {
            wait_until("enough saves and rejections are recorded", || {
                let response_log = response_log.lock().unwrap();
                let has_enough_saves = response_log.saved.len() >= round * SAVES_BETWEEN_KILLS;
                let has_enough_rejections = response_log.rejected.len() >= round * 20;
                (has_enough_saves && has_enough_rejections).then_some(())
            });
            if round <= KILL_COUNT {
                app.server.kill();
                app.server.restart();
            }
        }
    });

    let response_log = response_log.into_inner().unwrap();
    let mut sql = app.store.connect_sql();
    let generation_decreases = "draft_revisions AS earlier JOIN draft_revisions AS later
        ON later.draft_id = earlier.draft_id AND later.revision = earlier.revision + 1
        WHERE later.generation < earlier.generation";
    assert_eq!(sql.count_rows(generation_decreases), 0);
    let stored =
        sql.query_rows("SELECT draft_id, etag, generation FROM draft_revisions WHERE revision > 1");
    let stored: HashSet<_> = stored
        .iter()
        .map(|row| {
            (
                get_string(&row["draft_id"]),
                get_string(&row["etag"]),
                row["generation"].as_i64().unwrap(),
            )
        })
        .collect();
    assert!(response_log.saved.iter().all(|saved| stored.contains(saved)));
    let audited = sql.query_rows("SELECT request_id FROM audit_events WHERE kind = 'rejection'");
    let audited: HashSet<_> = audited.iter().map(|row| get_string(&row["request_id"])).collect();
    assert!(response_log.rejected.iter().all(|request_id| audited.contains(request_id)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_locked_draft_does_not_block_others() {
    let app = App::start_with(TestStore::postgres());
    let [locked, unlocked] = [(); 2].map(|()| app.agent_a.acquire_lease(&app.create_draft()));
    let mut blocker = app.store.connect_sql();
    blocker
        .execute(&format!("BEGIN; SELECT FROM drafts WHERE id = '{}' FOR UPDATE", locked.draft.id))
        .unwrap();

    thread::scope(|scope| {
        let blocked_save = scope.spawn(|| app.agent_a.save_draft(&locked, build_order(2)));
        while !blocked_save.is_finished() {
            app.agent_a.save_draft(&unlocked, build_order(2)).expect_status(200);
            thread::sleep(std::time::Duration::from_millis(50));
        }
        blocked_save.join().unwrap().expect_error(503, "unavailable");
    });

    blocker.execute("ROLLBACK").unwrap();
    assert_eq!(app.agent_a.save_draft(&locked, build_order(2)).expect_status(200)["revision"], 2);
}
