//! Size, time and concurrency limits: a request over a limit is rejected, and others are served.

mod bulk_decisions;
mod connections;
mod eviction;
mod read_pool;
mod rejections;
mod sign_ins;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    App, Client, Draft, RawHttpConnection, Server, SqlConnection, TestStore, build_order,
    build_order_with_lines, run_in_parallel, wait_until,
};

const MIB: usize = 1 << 20;
const CREATE: &str = "POST /v1/drafts";
const CHUNKED: &str = "Transfer-Encoding: chunked";

fn read_in_progress_bytes(app: &App) -> usize {
    app.server.read_metric("draftfence_in_progress_bytes").try_into().unwrap()
}

/// Creates a draft close to the body size limit, and larger than the socket buffers.
fn create_large_draft(app: &App) -> Draft {
    let line = json!({"sku": "A", "quantity": 1, "description": "x".repeat(4000)});
    app.agent_a.create_draft(json!({"content": build_order_with_lines(vec![line; 2000].into())}))
}

/// Sends `byte_count` bytes of a body whose `Content-Length` is one byte more.
fn start_stalled_upload(app: &App, client: &Client, byte_count: usize) -> RawHttpConnection {
    let length = format!("Content-Length: {}", byte_count + 1);
    RawHttpConnection::open(&app.server)
        .send_head(CREATE, client, &[&length])
        .send(vec![b' '; byte_count])
}

/// Sends a request to create a small order, with its body padded to `byte_count` bytes.
fn send_padded_create(app: &App, client: &Client, byte_count: usize) -> RawHttpConnection {
    let mut body = json!({"content": build_order(1)}).to_string().into_bytes();
    body.resize(byte_count, b' ');
    let length = format!("Content-Length: {byte_count}");
    RawHttpConnection::open(&app.server).send_head(CREATE, client, &[&length]).send(body)
}

/// Blocks all draft writes until the returned connection is dropped.
fn lock_drafts(app: &App) -> SqlConnection {
    let mut sql = app.store.connect_sql();
    let postgres = "BEGIN; LOCK drafts IN SHARE MODE";
    sql.execute(if app.store.is_postgres() { postgres } else { "BEGIN IMMEDIATE" }).unwrap();
    sql
}

/// Starts a server whose open file limit allows about 60 connections.
fn serve_with_200_files(store: &TestStore) -> Server {
    let serve = store.build_command(&["serve", "--listen", "127.0.0.1:0"]);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 200 && exec "$@""#, "sh"]).env("DRAFTFENCE_LOG", "warn");
    limited.arg(serve.get_program()).args(serve.get_args());
    Server::start(limited)
}

fn encode_chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

#[test]
fn body_size_limit_is_inclusive() {
    let app = App::start();
    let create = |byte_count| send_padded_create(&app, &app.agent_a, byte_count).read_response();
    create(8 * MIB).expect_status(201);
    create(8 * MIB + 1).expect_error(413, "too_large");
}

#[test]
fn oversized_request_head_is_rejected() {
    let app = App::start();
    let get_status_with_headers = |count| {
        // `Host` and `Authorization` add two headers.
        let headers = vec!["X: x"; count];
        RawHttpConnection::open(&app.server)
            .send_head("GET /healthz", &app.admin, &headers)
            .read_response()
            .status
    };
    assert_eq!([94, 95].map(get_status_with_headers), [200, 431]);
    let mut oversized_head = b"GET /".to_vec();
    oversized_head.resize(128 << 10, b'x');
    assert_eq!(
        RawHttpConnection::open(&app.server).send(oversized_head).read_response().status,
        431
    );
}

#[test]
fn rejection_reaches_client_that_uploads_before_reading() {
    let app = App::start();
    start_stalled_upload(&app, &app.agent_a, 24 * MIB)
        .read_response()
        .expect_error(413, "too_large");
    start_stalled_upload(&app, &app.analyst, 8 * MIB - 1)
        .read_response()
        .expect_error(403, "forbidden");
    let connection =
        RawHttpConnection::open(&app.server).send_head(CREATE, &app.agent_a, &[CHUNKED]);
    connection
        .send(encode_chunk(&vec![b' '; 24 * MIB]))
        .read_response()
        .expect_error(413, "too_large");
}

#[test]
fn field_over_limit_is_reported_by_pointer() {
    let app = App::start();
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let nest_arrays = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    let build_lines = |count| Value::from(vec![json!({"sku": "A", "quantity": 1}); count]);
    let build_text = |characters| Value::from("é".repeat(characters));
    let build_json_of_size = |count: usize| Value::from("x".repeat(count - 2));
    for (field, at_limit, over_limit) in [
        ("lines", build_lines(10_000), build_lines(10_001)),
        ("supplier", build_text(255), build_text(256)),
        ("rationale", build_text(100_000), build_text(100_001)),
        ("metadata", nest_arrays(32), nest_arrays(33)),
        ("metadata", build_json_of_size(MIB), build_json_of_size(MIB + 1)),
    ] {
        let mut content = build_order(1);
        content[field] = at_limit;
        app.agent_a.save_draft(&grant, content.clone()).expect_status(200);
        content[field] = over_limit;
        assert_eq!(
            app.agent_a.save_draft(&grant, content).get_error_pointers(),
            [format!("/{field}")]
        );
    }
    let deeply_nested = ["[".repeat(MIB), "]".repeat(MIB)].concat();
    let body = format!(r#"{{"supplier": "S", "currency": "USD", "lines": [{deeply_nested}]}}"#);
    let response =
        app.agent_a.build_fenced_request("PUT", "", &grant).body("application/json", body).send();
    assert_eq!(response.get_error_pointers(), ["/lines/0"]);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "takes a minute"]
fn stalled_upload_or_download_releases_its_memory() {
    let app = App::start();
    let method_and_path = format!("GET {}", create_large_draft(&app).path);
    let mut slow_reader =
        RawHttpConnection::open(&app.server).send_head(&method_and_path, &app.agent_a, &[]);
    assert_eq!(slow_reader.read_head().0, 200);
    let mut stalled_upload = start_stalled_upload(&app, &app.agent_a, MIB);
    wait_until("both requests reserve memory", || {
        (read_in_progress_bytes(&app) > 8 * MIB).then_some(())
    });

    stalled_upload.read_response().expect_error(408, "request_timeout");
    wait_until("all memory reservations are released", || {
        (read_in_progress_bytes(&app) == 0).then_some(())
    });
}

#[test]
fn api_key_over_memory_quota_gets_503_while_others_are_served() {
    let app = App::start();
    let mut stalled = Vec::new();
    for (client, count) in [(&app.agent_a, 4), (&app.merchant, 2), (&app.admin, 1)] {
        stalled.extend((0..count).map(|_| start_stalled_upload(&app, client, 7 * MIB)));
        let sent_bytes = stalled.len() * 7 * MIB;
        wait_until("the bodies arrive", || {
            (read_in_progress_bytes(&app) > sent_bytes).then_some(())
        });
    }

    let rejection = app.agent_a.post("/v1/drafts", json!({"content": build_order(1)}));
    assert_eq!(rejection.expect_error(503, "unavailable")["may_have_taken_effect"], false);
    assert_eq!(rejection.header("retry-after"), Some("1"));
    app.agent_b.create_draft(json!({"content": build_order(1)}));

    drop(stalled);
    wait_until("all memory reservations are released", || {
        (read_in_progress_bytes(&app) == 0).then_some(())
    });
    app.create_draft();
}

#[test]
fn slow_store_response_throttles_only_that_api_key() {
    let app = App::start();
    let create = |client: &Client| client.post("/v1/drafts", json!({"content": build_order(1)}));
    let _stalled: Vec<_> = (0..128).map(|_| start_stalled_upload(&app, &app.agent_a, 0)).collect();
    wait_until("all requests are admitted", || {
        (read_in_progress_bytes(&app) == 128 * (16 << 10)).then_some(())
    });
    let lock = lock_drafts(&app);
    assert!(!create(&app.agent_a).text().contains("limited to 128 concurrent requests"));
    drop(lock);

    let rejection = create(&app.agent_a);
    assert_eq!(rejection.expect_error(503, "unavailable")["may_have_taken_effect"], false);
    assert!(rejection.text().contains("limited to 128 concurrent requests"));
    create(&app.agent_b).expect_status(201);
}

#[test]
fn unread_responses_count_against_api_key_quota() {
    let app = App::start();
    let draft = create_large_draft(&app);
    let method_and_path = format!("GET {}", draft.path);
    let mut connections = [(); 6].map(|()| RawHttpConnection::open(&app.server)).into_iter();
    let mut send_get = || {
        let mut connection =
            connections.next().unwrap().send_head(&method_and_path, &app.agent_a, &[]);
        (connection.read_head().0, connection)
    };
    let unread = [(); 6].map(|()| send_get());
    assert_eq!(unread.each_ref().map(|(status, _)| *status), [200, 200, 200, 200, 503, 503]);
    assert_eq!(app.agent_b.read_draft(&draft)["content"]["lines"].as_array().unwrap().len(), 2000);

    // The lease is granted before its response is found to exceed the memory quota.
    let acquire =
        || app.agent_a.request("POST", &draft.build_path("lease")).header("Idempotency-Key", "1");
    assert_eq!(acquire().send().expect_error(503, "unavailable")["may_have_taken_effect"], true);
    drop(unread);
    wait_until("all memory reservations are released", || {
        (read_in_progress_bytes(&app) == 0).then_some(())
    });
    assert!(acquire().send().is_replay());
}

#[test]
fn invalid_api_key_flood_does_not_block_valid_key() {
    let app = App::start();
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    run_in_parallel(16, |index| {
        for round in 1..=30 {
            if index == 0 {
                app.agent_a.save_draft(&grant, build_order(round)).expect_status(200);
            } else {
                let unauthenticated = app.server.create_client(&format!("df_{index}_{round}"));
                unauthenticated.get("/v1/drafts").expect_error(401, "unauthenticated");
            }
        }
    });
}

#[test]
fn batched_api_key_lookups_return_individual_results() {
    let app = App::start();
    let create_admin_key = |index| {
        app.admin.create_api_key(&format!("k{index}"), "admin", Some(&format!("m{index}"))).key
    };
    let keys: Vec<_> = (0..10).map(create_admin_key).collect();
    // Pause the server so that it receives all requests together.
    app.server.send_signal("STOP");
    let send_get = |key: &str| {
        RawHttpConnection::open(&app.server).send_head(
            "GET /v1/keys",
            &app.server.create_client(key),
            &[],
        )
    };
    let connections: Vec<_> = keys
        .iter()
        .map(|key| [send_get(key), send_get(&format!("{key}x")), send_get(key)])
        .collect();
    app.server.send_signal("CONT");

    for (index, [first, mut invalid, second]) in connections.into_iter().enumerate() {
        invalid.read_response().expect_error(401, "unauthenticated");
        for mut connection in [first, second] {
            assert_eq!(connection.read_response().items()[0]["name"], format!("k{index}"));
        }
    }
}
