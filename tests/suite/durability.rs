//! SQLite on a failing or full disk.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::support::{
    App, Server, TestStore, build_order, build_order_with_lines, cluster::capture_stdout,
};

/// Starts a server in which `syscall` on `file_name` fails with EIO on the given `invocations`.
fn serve_with_failing_sync(
    store: &TestStore,
    syscall: &str,
    file_name: &str,
    invocations: &str,
) -> Server {
    let serve = store.build_command(&["serve", "--listen", "127.0.0.1:0"]);
    let mut traced = Command::new("strace");
    traced
        .args(["--daemonize", "--follow-forks", "--output=/dev/null"])
        .arg(format!("--trace={syscall}"));
    traced.arg(format!("--inject={syscall}:error=EIO:when={invocations}"));
    traced.arg("--trace-path").arg(store.path(file_name));
    traced.arg(serve.get_program()).args(serve.get_args());
    Server::start(traced)
}

#[test]
#[ignore = "needs strace"]
fn wal_sync_failure_fails_the_save() {
    const SUCCESSFUL_SYNC_COUNT: usize = 20;
    let mut app = App::start_with(TestStore::sqlite());
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    app.server.stop();
    let invocations = format!("{}+", SUCCESSFUL_SYNC_COUNT + 1);
    let mut server = serve_with_failing_sync(&app.store, "fsync", "store.db-wal", &invocations);
    let agent = app.agent_a.for_server(&server);

    let mut responses = (0..=SUCCESSFUL_SYNC_COUNT)
        .map(|accepted_count| (accepted_count, agent.save_draft(&grant, build_order(2))));
    let (accepted_count, rejection) =
        responses.find(|(_, response)| response.status != 200).expect("a rejected save");

    assert!(
        accepted_count > SUCCESSFUL_SYNC_COUNT / 2,
        "only {accepted_count} saves were accepted"
    );
    assert_eq!(rejection.expect_error(503, "unavailable")["may_have_taken_effect"], true);
    server.kill();
    assert!(
        app.store.connect_sql().count_rows("draft_revisions WHERE revision > 1")
            >= accepted_count as u64
    );
}

#[test]
#[ignore = "needs strace"]
fn checkpoint_sync_failure_exits_with_wal_intact() {
    const EXIT_TIMEOUT: Duration = Duration::from_secs(60);
    let mut app = App::start_with(TestStore::sqlite());
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    app.server.stop();
    let mut server = serve_with_failing_sync(&app.store, "fdatasync", "store.db", "1");
    let agent = app.agent_a.for_server(&server);
    let line = json!({"sku": "A", "quantity": 1, "description": "x".repeat(4000)});
    let content = build_order_with_lines(vec![line; 1000].into());

    // The first background checkpoint starts after about 48 MB, or 12 of these saves. How many more
    // succeed before its sync fails depends on the build and the machine.
    let deadline = Instant::now() + EXIT_TIMEOUT;
    let mut accepted_count: u64 = 0;
    while let Ok(response) =
        agent.build_fenced_request("PUT", "", &grant).json(content.clone()).try_send()
    {
        accepted_count += u64::from(response.status == 200);
        assert!(Instant::now() < deadline, "still running after {accepted_count} accepted saves");
    }

    assert!(accepted_count >= 10, "only {accepted_count} saves were accepted");
    assert_eq!(server.wait_for_exit().code(), Some(1));
    assert!(
        server.read_log().contains("cannot sync the SQLite database file"),
        "{}",
        server.read_log()
    );
    assert!(fs::metadata(app.store.path("store.db-wal")).unwrap().len() > 40_000_000);
    app.server.restart();
    assert!(app.merchant.read_draft(&grant.draft)["revision"].as_u64() > Some(accepted_count));
    app.store.run_command(&["verify"]);
}

#[test]
#[ignore = "needs prlimit"]
fn file_size_limit_fails_writes_without_crashing() {
    let app = App::start_with(TestStore::sqlite());
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let set_limit = |limit: &str| {
        let process = format!("--pid={}", app.server.process_id());
        capture_stdout(Command::new("prlimit").args([process, format!("--fsize={limit}:")]))
    };

    set_limit("1");
    app.agent_a.save_draft(&grant, build_order(2)).expect_error(503, "unavailable");
    set_limit("unlimited");

    app.agent_a.save_draft(&grant, build_order(3)).expect_status(200);
}
