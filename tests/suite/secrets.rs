//! Store files are readable only by their owner, and secrets are never logged or echoed.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::{
    pages::PageSession,
    support::{App, Grant, Server, TestStore, build_order},
};

#[test]
fn store_files_and_backups_have_mode_0600() {
    let mut app = App::start_with(TestStore::sqlite());
    app.create_draft();
    app.store.run_command(&["backup", "copy.db"]);
    let directory = app.store.path("");
    let assert_private_files = |expected: &[&str]| {
        assert!(expected.iter().all(|name| directory.join(name).exists()));
        for file in fs::read_dir(&directory).unwrap().map(Result::unwrap) {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        }
    };
    assert_private_files(&["copy.db", "store.db", "store.db-wal", "store.db-shm"]);
    app.server.stop();
    assert_private_files(&["store.db-seal"]);
}

#[test]
fn api_keys_and_tokens_are_never_logged_stored_or_echoed() {
    let store = TestStore::sqlite();
    let mut serve = store.build_command(&["serve", "--listen", "127.0.0.1:0"]);
    serve.env("DRAFTFENCE_LOG", "trace");
    let mut server = Server::start(serve);
    let admin = server.create_client(server.initial_admin_key.as_ref().unwrap());
    let agent = admin.create_api_key("agent", "agent", Some("acme"));
    let stale = agent.acquire_lease(&agent.create_draft(json!({"content": build_order(1)})));
    let current = agent.take_over_lease(&stale);
    let key = &agent.key;
    let token = &current.token;
    let with_token = |token: &str| Grant { token: token.to_owned(), ..current.clone() };

    let link = store.run_command(&["key", "link", "admin"]);
    let link = link.trim_end().rsplit('/').next().unwrap().to_owned();
    PageSession::for_server(&server).post("/sign-in", &[("key", &admin.key)]).expect_status(303);
    agent.get(&format!("/sign-in/{link}")).expect_status(200);
    let tool =
        json!({"name": "renew_lease", "arguments": {"draft_id": current.draft.id, "token": token}});
    let mcp = agent.request("POST", "/mcp").header("Accept", "application/json, text/event-stream");
    mcp.json(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}))
        .send()
        .expect_status(200);

    // Sends each secret in its intended field, and in other parts of a request.
    let responses = [
        agent
            .build_fenced_request("PUT", "", &current)
            .header("Idempotency-Key", "1")
            .json(build_order(2))
            .send(),
        agent.save_draft(&stale, build_order(3)),
        agent.save_draft(&with_token(key), build_order(3)),
        agent.save_draft(&with_token(&format!("{token}x")), build_order(3)),
        server.create_client(token).get("/v1/drafts"),
        agent.get(&format!("/v1/drafts/{key}")),
        agent.get(&format!("/v1/drafts?key={key}&cursor={token}")),
        agent.get(&format!("/{key}")),
        admin.request("DELETE", &format!("/v1/keys/{key}")).send(),
        admin.get("/v1/keys"),
        admin.get("/v1/audit"),
        admin.get(&current.draft.path),
        admin.get("/metrics"),
    ];
    let mut outputs: Vec<_> = responses.iter().map(|response| response.text()).collect();
    outputs.push(store.run_command(&["key", "list"]));
    server.stop();
    assert!(server.read_log().contains("DEBUG"));
    outputs.push(server.read_log());
    outputs.push(String::from_utf8_lossy_owned(fs::read(&store.database).unwrap()));

    let get_signature = |token: &str| token.rsplit('.').next().unwrap().to_owned();
    for secret in
        [link, admin.key.clone(), key.clone(), get_signature(token), get_signature(&stale.token)]
    {
        assert_eq!(outputs.iter().position(|text| text.contains(&secret)), None);
    }
}

#[test]
fn database_password_is_redacted_in_errors_and_help() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let port = address.port();
    for url in [
        format!("postgres://app:hunter2@{address}/db"),
        format!("postgres://app@{address}/db?password=hunter2"),
        format!("postgres://app@{address}/db?password=abc&hunter2"),
        format!("postgres://app:hunter2%zz@{address}/db"),
        format!("postgres://app:hunter2 x@{address}/db"),
        format!("postgres://app:hunter2@[::1:{port}/db"),
        format!("postgres://app:abc@hunter2%zz@{address}/db"),
        format!("postgres://app:hunter2@{address}/db?sslmod=require"),
        format!("postgres:/app:hunter2@{address}/db"),
        format!("mysql://app:hunter2@{address}/db"),
        format!("host=127.0.0.1 port={port} password=hunter2"),
    ] {
        let store = TestStore::from_database(&url);
        let mut outputs = vec![
            store.run_failing_command(&["migrate"]),
            store.run_failing_command(&["backup", "b"]),
        ];
        let help = store
            .build_bare_command(&["serve", "--help"])
            .env("DRAFTFENCE_DATABASE", &url)
            .output();
        outputs.push(String::from_utf8(help.unwrap().stdout).unwrap());
        outputs.push(
            store.with_settings(&format!("database = {url}")).run_failing_command(&["migrate"]),
        );
        assert!(outputs.iter().all(|text| !text.contains("hunter2")), "{outputs:#?}");
    }
}
