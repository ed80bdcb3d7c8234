//! The MCP tools, over HTTP.

use serde_json::{Value, json};

use crate::support::{
    App, Client, Draft, Request, Response, Server, TestStore, assert_fields, build_order,
    get_string,
};

fn build_request(client: &Client, message: String) -> Request {
    let request = client.request("POST", "/mcp").body("application/json", message);
    request.header("Accept", "application/json, text/event-stream")
}

fn format_message(method: &str, params: impl std::fmt::Display) -> String {
    format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "{method}", "params": {params}}}"#)
}

pub fn list_tools(client: &Client) -> Response {
    build_request(client, format_message("tools/list", "{}")).send()
}

/// `arguments` may be a JSON string, so that its numbers are sent verbatim.
fn call_tool(client: &Client, tool: &str, arguments: impl std::fmt::Display) -> Response {
    let params = format!(r#"{{"name": "{tool}", "arguments": {arguments}}}"#);
    build_request(client, format_message("tools/call", params)).send()
}

#[track_caller]
fn parse_tool_result(response: &Response, is_error: bool) -> Value {
    let result = &response.expect_status(200)["result"];
    assert_eq!(result["isError"], is_error, "{}", response.text());
    let text_content: Value =
        serde_json::from_str(&get_string(&result["content"][0]["text"])).unwrap();
    assert_eq!(text_content, result["structuredContent"]);
    text_content
}

#[track_caller]
fn expect_tool_success(client: &Client, tool: &str, arguments: Value) -> Value {
    parse_tool_result(&call_tool(client, tool, arguments), false)
}

#[track_caller]
fn expect_tool_error(
    client: &Client,
    tool: &str,
    arguments: impl std::fmt::Display,
    code: &str,
) -> Value {
    let rejection = parse_tool_result(&call_tool(client, tool, arguments), true);
    assert_eq!(rejection["code"], code, "{rejection}");
    rejection
}

#[test]
fn tool_schemas_are_self_contained() {
    let app = App::start();
    let response = list_tools(&app.agent_a);

    let tools = response.expect_status(200)["result"]["tools"].as_array().unwrap().clone();
    let get_required_arguments =
        |tool: &Value| (get_string(&tool["name"]), tool["inputSchema"]["required"].clone());
    assert_eq!(
        Value::Object(tools.iter().map(get_required_arguments).collect()),
        json!({
            "list_drafts": [], "get_draft": ["draft_id"], "create_draft": ["content"],
            "acquire_draft": ["draft_id"], "claim_next_draft": [],
            "save_revision": ["draft_id", "token", "content"], "renew_lease": ["draft_id", "token"],
            "release_lease": ["draft_id", "token"], "submit_draft": ["draft_id", "token"],
        })
    );
    assert!(!response.text().contains("$ref") && !response.text().contains("oneOf"));
    // Each tool accepts every argument in its input schema.
    for tool in &tools {
        let names = tool["inputSchema"]["properties"].as_object().unwrap().keys();
        let arguments = Value::Object(names.map(|name| (name.clone(), json!([]))).collect());
        let rejection = expect_tool_error(
            &app.agent_a,
            &get_string(&tool["name"]),
            arguments,
            "invalid_request",
        );
        assert!(!rejection.to_string().contains("not a known name"), "{rejection}");
    }
}

#[test]
fn tools_cover_create_through_submit() {
    let app = App::start();
    let agent = &app.agent_a;
    let created =
        expect_tool_success(agent, "create_draft", json!({"content": build_order(1), "lease": {}}));
    let draft = Draft::from(&created);
    let id = &created["id"];
    expect_tool_success(agent, "release_lease", json!({"draft_id": id, "token": created["token"]}));

    let token =
        &expect_tool_success(agent, "claim_next_draft", json!({"holder": "planner"}))["token"];
    assert_fields(
        &expect_tool_success(agent, "claim_next_draft", json!({})),
        json!({"draft": null}),
    );
    let lease = expect_tool_success(agent, "renew_lease", json!({"draft_id": id, "token": token}));
    assert_fields(&lease, json!({"holder": "planner", "generation": 2}));
    expect_tool_success(
        agent,
        "save_revision",
        json!({"draft_id": id, "token": token, "content": build_order(4)}),
    );
    let submitted =
        expect_tool_success(agent, "submit_draft", json!({"draft_id": id, "token": token}));

    assert_fields(&submitted, json!({"status": "submitted", "total": "10.00"}));
    assert_eq!(
        expect_tool_success(agent, "get_draft", json!({"draft_id": id})),
        agent.read_draft(&draft)
    );
    let listed =
        expect_tool_success(agent, "list_drafts", json!({"status": "submitted", "limit": 5}));
    assert_eq!(listed, agent.get("/v1/drafts").expect_status(200));
}

#[test]
fn stale_save_returns_tool_error_with_stop_hint() {
    let app = App::start();
    let draft = app.create_draft();
    let grant_a = expect_tool_success(&app.agent_a, "acquire_draft", json!({"draft_id": draft.id}));
    expect_tool_success(
        &app.agent_b,
        "acquire_draft",
        json!({"draft_id": draft.id, "supersedes": 1}),
    );

    let build_save_arguments =
        |token: &Value| json!({"draft_id": draft.id, "token": token, "content": build_order(9)});
    let rejection = expect_tool_error(
        &app.agent_a,
        "save_revision",
        build_save_arguments(&grant_a["token"]),
        "stale_token",
    );
    expect_tool_error(
        &app.agent_a,
        "save_revision",
        build_save_arguments(&json!(2)),
        "invalid_token",
    );
    expect_tool_error(
        &app.agent_a,
        "save_revision",
        build_save_arguments(&Value::Null),
        "token_required",
    );

    assert_fields(&rejection, json!({"generation": 1, "high_water_generation": 2}));
    assert!(get_string(&rejection["next_step"]).starts_with("Stop."));
    assert_eq!(app.merchant.read_draft(&draft)["revision"], 1);
    assert_eq!(
        app.list_event_kinds(&draft)[3..],
        ["rejection/stale_token", "rejection/invalid_token", "rejection/token_required"]
    );
}

#[test]
fn approved_draft_rejects_save() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease(&draft);
    let approved = app.merchant.decide_draft(&draft, "approve").expect_status(200);

    let save = json!({"draft_id": draft.id, "token": grant.token, "content": build_order(9)});
    expect_tool_error(&app.agent_a, "save_revision", save, "draft_not_open");

    assert_eq!(app.merchant.read_draft(&draft), approved);
}

#[test]
fn numbers_and_metadata_are_stored_exactly() {
    let app = App::start();
    let metadata = r#"{"z":0.10000000000000000001,"a":123456789012345678901234567890}"#;
    let build_create_arguments = |quantity: &str| {
        let lines = format!(r#"[{{"sku": "A", "quantity": {quantity}}}]"#);
        format!(
            r#"{{"content": {{"supplier": "S", "currency": "USD", "lines": {lines}, "metadata": {metadata}}}}}"#
        )
    };

    let response =
        call_tool(&app.agent_a, "create_draft", build_create_arguments("99999999999.999999"));

    let created = parse_tool_result(&response, false);
    assert_eq!(created["content"]["lines"][0]["quantity"], "99999999999.999999");
    assert!(response.text().contains(metadata));
    assert!(app.merchant.get(&Draft::from(&created).path).text().contains(metadata));
    for inexact in ["1.0000000000000000001", "1e999"] {
        let rejection = expect_tool_error(
            &app.agent_a,
            "create_draft",
            build_create_arguments(inexact),
            "invalid_request",
        );
        assert_eq!(rejection["errors"][0]["pointer"], "/content/lines/0/quantity");
    }
}

#[test]
fn idempotency_key_and_if_match_behave_like_the_headers() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease(&draft);
    let etag = app.merchant.read_draft(&draft)["etag"].clone();
    let build_save_arguments = |key: &str| {
        json!({"draft_id": draft.id, "token": grant.token, "content": build_order(2),
               "if_match": etag, "idempotency_key": key})
    };

    let first = expect_tool_success(&app.agent_a, "save_revision", build_save_arguments("k1"));

    assert_eq!(
        expect_tool_success(&app.agent_a, "save_revision", build_save_arguments("k1")),
        first
    );
    expect_tool_error(
        &app.agent_a,
        "save_revision",
        build_save_arguments("k2"),
        "revision_mismatch",
    );
    assert_eq!(app.merchant.read_draft(&draft)["revision"], 2);
}

#[test]
fn access_requires_agent_role_and_is_scoped_to_merchant() {
    let app = App::start();
    for key in ["", "df_unknown"] {
        call_tool(&app.server.create_client(key), "list_drafts", "{}")
            .expect_error(401, "unauthenticated");
    }
    for other in [&app.merchant, &app.analyst, &app.admin] {
        call_tool(other, "list_drafts", "{}").expect_error(403, "forbidden");
    }
    let draft = app.create_draft();
    let other_tenant = app.admin.create_api_key("other-tenant", "agent", Some("globex"));
    for tool in ["get_draft", "acquire_draft"] {
        expect_tool_error(&other_tenant, tool, json!({"draft_id": draft.id}), "not_found");
    }
    assert_eq!(expect_tool_success(&other_tenant, "list_drafts", json!({}))["items"], json!([]));
}

#[test]
fn any_host_is_accepted_but_cross_origin_is_forbidden() {
    let app = App::start();
    let build_list_request = || {
        build_request(&app.agent_a, format_message("tools/list", "{}")).header("Host", "po.example")
    };

    build_list_request().send().expect_status(200);
    build_list_request().header("Origin", "https://po.example").send().expect_status(200);
    build_list_request()
        .header("Origin", "https://other.example")
        .send()
        .expect_error(403, "forbidden");
    app.agent_a.get("/mcp").expect_error(405, "method_not_allowed");
}

#[test]
fn invalid_header_or_query_is_rejected() {
    let app = App::start();
    let post = |path, media_type, accept| {
        let request = app.agent_a.request("POST", path).header("Accept", accept);
        request.body(media_type, format_message("tools/list", "{}"))
    };
    let json = "application/json";
    let accept_both = "application/json, text/event-stream";

    post("/mcp", json, "text/html").send().expect_error(400, "malformed_request");
    post("/mcp", "text/plain", accept_both).send().expect_error(415, "unsupported_media_type");
    post("/mcp?limit=5", json, accept_both).send().expect_error(422, "invalid_request");
    let unknown_version = post("/mcp", json, accept_both).header("MCP-Protocol-Version", "1");
    unknown_version.send().expect_error(400, "malformed_request");
}

#[test]
fn body_size_limit_matches_the_api() {
    let app = App::start();
    let pad_arguments = |byte_count| format!("{{{}}}", " ".repeat(byte_count));

    parse_tool_result(&call_tool(&app.agent_a, "list_drafts", pad_arguments(7 << 20)), false);
    call_tool(&app.agent_a, "list_drafts", pad_arguments(8 << 20)).expect_error(413, "too_large");
}

#[test]
fn tokens_and_api_keys_are_never_logged() {
    let store = TestStore::new();
    let key = store.run_command(&[
        "key",
        "create",
        "--name",
        "a",
        "--role",
        "agent",
        "--merchant",
        "acme",
    ]);
    let mut command = store.build_command(&["serve", "--listen", "127.0.0.1:0"]);
    command.env("RUST_LOG", "trace");
    let server = Server::start(command);
    let agent = server.create_client(key.trim());
    let grant = agent.acquire_lease(&agent.create_draft(json!({"content": build_order(1)})));
    let arguments = json!({"draft_id": grant.draft.id, "token": grant.token});

    expect_tool_success(&agent, "renew_lease", arguments.clone());
    expect_tool_error(&agent, "save_revision", &arguments, "invalid_request");
    expect_tool_error(&agent, "renew_lease", json!(grant.token), "invalid_request");
    assert!(call_tool(&agent, "approve_draft", &arguments)["error"].is_object());
    let without_tool_name = format_message("tools/call", json!({"arguments": arguments}));
    assert!(build_request(&agent, without_tool_name).send()["error"].is_object());

    let log = server.read_log();
    assert!(log.contains("POST /mcp") && !log.contains(&grant.token) && !log.contains(key.trim()));
}
