//! The first commands that a new user runs.

use crate::support::{TestStore, wait_until};

#[test]
fn demo_prints_the_stale_write_scenario() {
    let output = TestStore::sqlite().build_bare_command(&["demo", "--once"]).output().unwrap();

    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for expected in
        ["201 generation=41", "201 generation=42", "409 code=stale_token", "quantity=48\n"]
    {
        assert!(stdout.contains(expected), "{expected} is not in {stdout}");
    }
}

#[test]
fn api_keys_can_be_created_before_and_while_serving() {
    let store = TestStore::new();
    let early_key = store.run_command(&["key", "create", "--name", "early", "--role", "analyst"]);
    let server = store.start_server();
    let late_key = store.run_command(&[
        "key",
        "create",
        "--name",
        "late",
        "--role",
        "merchant",
        "--merchant",
        "acme",
    ]);

    assert_eq!(server.initial_admin_key, None);
    for key in [&early_key, &late_key] {
        assert_eq!(key.lines().count(), 1);
        server.create_client(key.trim()).get("/v1/drafts").expect_status(200);
    }
    assert!(
        store
            .run_failing_command(&["key", "create", "--name", "late", "--role", "agent"])
            .contains("name")
    );
    assert!(
        store
            .run_failing_command(&["key", "create", "--name", "m", "--role", "merchant"])
            .contains("--merchant")
    );
    store.run_command(&["key", "revoke", "late"]);
    wait_until("the revoked API key is rejected", || {
        (server.create_client(late_key.trim()).get("/v1/drafts").status == 401).then_some(())
    });
    let list = store.run_command(&["key", "list"]);
    assert!(
        list.lines().any(|line| line.starts_with("late") && line.contains("revoked")),
        "{list}"
    );
}

#[test]
fn new_store_prints_admin_key_once() {
    let store = TestStore::new();
    store.run_command(&["migrate"]);
    let mut server = store.start_server();
    let admin = server.create_client(&server.initial_admin_key.clone().unwrap());
    server.stop();

    server.restart();

    assert_eq!(server.initial_admin_key, None);
    admin.get("/v1/keys").expect_status(200);
    server.create_client("").get("/healthz").expect_status(200);
    server.create_client("").get("/readyz").expect_status(200);
    server.create_client("").request("HEAD", "/readyz").send().expect_status(200);
}

#[test]
fn rejected_request_is_logged_with_request_id() {
    let store = TestStore::new();
    let server = store.start_server();

    let response = server
        .create_client("")
        .request("GET", "/v1/drafts")
        .header("X-Request-Id", "trace-7")
        .send();

    assert_eq!(response.header("x-request-id"), Some("trace-7"));
    assert!(
        server.read_log().contains("request_id=trace-7 GET /v1/drafts status=401"),
        "{}",
        server.read_log()
    );
}

#[test]
#[ignore = "needs bash, curl and jq"]
fn readme_walkthrough_prints_documented_output() {
    let readme = include_str!("../../README.md");
    let blocks: Vec<_> = readme.split("## Try it with curl").nth(1).unwrap().split("```").collect();
    let script = blocks[3].strip_prefix("sh\n");
    let expected = blocks[5].strip_prefix("text\n");
    let store = TestStore::new();
    let server = store.start_server();
    let script = script.unwrap().replace("http://127.0.0.1:8080", &server.url());

    let output = std::process::Command::new("bash")
        .args(["-ec", &script.replace("cargo run -q --", env!("CARGO_BIN_EXE_draftfence"))])
        .envs([("DRAFTFENCE_DATABASE", store.database.as_str()), ("no_proxy", "127.0.0.1")])
        .output()
        .unwrap();

    assert_eq!(
        str::from_utf8(&output.stdout).ok(),
        expected,
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
