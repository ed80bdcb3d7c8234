//! Connection admission, memory use and closing.

use std::{thread, time::Duration};

use serde_json::json;

use super::{
    CHUNKED, CREATE, encode_chunk, lock_drafts, read_in_progress_bytes, send_padded_create,
    serve_with_200_files, start_stalled_upload,
};
use crate::support::{
    App, RawHttpConnection, TestStore, build_order, build_order_with_lines, wait_until,
};

#[test]
fn large_request_heads_queue_without_blocking_other_requests() {
    let app = App::start();
    let long_header = format!("X: {}", "x".repeat(60 << 10));
    let length = "Content-Length: 2";
    let open_connection = |_| {
        RawHttpConnection::open(&app.server).send_head(
            CREATE,
            &app.agent_a,
            &[&long_header, length],
        )
    };
    // 256 is the maximum number of large request heads that are read concurrently.
    let admitted: Vec<_> = (0..256).map(open_connection).collect();
    wait_until("all requests are admitted", || {
        (read_in_progress_bytes(&app) == 256 * (16 << 10)).then_some(())
    });

    let small_head_response = send_padded_create(&app, &app.agent_b, 300 << 10).read_response();
    assert_eq!((small_head_response.status, small_head_response.header("connection")), (201, None));

    let queued = open_connection(256);
    assert_eq!(read_in_progress_bytes(&app), 256 * (16 << 10));
    for connection in admitted.into_iter().chain([queued]) {
        let response = connection.send("{}").read_response();
        assert_eq!((response.status, response.header("connection")), (422, Some("close")));
    }
}

#[test]
fn client_may_half_close_after_sending_body() {
    let app = App::start();
    for (index, kib) in [1, 50, 70, 90, 300].into_iter().enumerate() {
        // The body stays unread while the uncached API key is looked up.
        let client = app.admin.create_api_key(&format!("k{index}"), "agent", Some("acme"));
        send_padded_create(&app, &client, kib << 10)
            .finish_sending()
            .read_response()
            .expect_status(201);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn idle_connection_releases_large_buffers() {
    let app = App::start();
    let measure_kib = || app.server.measure_anonymous_kib();
    let line = json!({"sku": "A", "quantity": 1, "description": "x".repeat(4000)});
    let draft =
        app.agent_a.create_draft(json!({"content": build_order_with_lines(vec![line; 60].into())}));
    let send_then_idle = |_| {
        let mut connection = start_stalled_upload(&app, &app.agent_a, 300 << 10).send("!");
        connection.read_response().expect_error(400, "malformed_request");
        connection = connection.send_head(&format!("GET {}", draft.path), &app.agent_a, &[]);
        connection.read_response().expect_status(200);
        connection
    };
    let _warmed_up: Vec<_> = (0..30).map(send_then_idle).collect();
    let kib_before = measure_kib();

    let idle: Vec<_> = (0..200).map(send_then_idle).collect();

    let kib_per_connection = measure_kib().saturating_sub(kib_before) / idle.len();
    assert!(kib_per_connection < 80, "each connection holds {kib_per_connection} KiB");
}

#[test]
fn connection_survives_chunked_body_and_rejected_short_body() {
    let app = App::start();
    let body = json!({"content": build_order(1)}).to_string();
    let connection =
        RawHttpConnection::open(&app.server).send_head(CREATE, &app.agent_a, &[CHUNKED]);
    let mut connection = connection.send(encode_chunk(body.as_bytes())).send(encode_chunk(b""));
    connection.read_response().expect_status(201);
    connection = connection
        .send(format!("{CREATE} HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\n{{}}"));
    connection.read_response().expect_error(401, "unauthenticated");
    connection.send_head("GET /healthz", &app.agent_a, &[]).read_response().expect_status(200);
}

#[test]
fn client_that_stalls_before_admission_is_disconnected() {
    let app = App::start();
    let partial_head = "GET /healthz HTTP/1.1\r\nHo";
    let mut unused = RawHttpConnection::open(&app.server);
    let first = RawHttpConnection::open(&app.server).send(partial_head);
    let mut later =
        RawHttpConnection::open(&app.server).send_head("GET /healthz", &app.agent_a, &[]);
    later.read_response().expect_status(200);
    let later = later.send(partial_head);
    let unauthenticated = RawHttpConnection::open(&app.server).send_head(
        CREATE,
        &app.server.create_client("no"),
        &[CHUNKED],
    );

    unused.expect_closed();
    for (mut connection, status) in [(first, 408), (later, 408), (unauthenticated, 401)] {
        assert_eq!(connection.read_response().status, status);
        connection.expect_closed();
    }
}

#[test]
fn connection_limit_reserves_file_descriptors_for_the_store() {
    let store = TestStore::new();
    let server = serve_with_200_files(&store);
    let admin = server.create_client(server.initial_admin_key.as_ref().unwrap());
    assert!(server.read_log().contains("200 open files allow only"), "{}", server.read_log());

    let mut connections: Vec<_> = (0..300).map(|_| RawHttpConnection::open(&server)).collect();
    connections = connections
        .into_iter()
        .map(|connection| connection.send_head("GET /v1/drafts", &admin, &[]))
        .collect();
    // Each closed connection lets the server accept a queued one.
    for mut connection in connections {
        connection.read_response().expect_status(200);
    }
    assert!(!server.read_log().contains("Too many open files"), "{}", server.read_log());
}

#[test]
fn sigterm_closes_idle_connections_and_drains_active_requests() {
    let mut app = App::start();
    let mut unused = RawHttpConnection::open(&app.server);
    let mut idle =
        RawHttpConnection::open(&app.server).send_head("GET /healthz", &app.agent_a, &[]);
    idle.read_response().expect_status(200);
    let body = json!({"content": build_order(1)}).to_string();
    let length = format!("Content-Length: {}", body.len());
    let active = RawHttpConnection::open(&app.server).send_head(CREATE, &app.agent_a, &[&length]);
    wait_until("the request is admitted", || (read_in_progress_bytes(&app) > 0).then_some(()));

    app.server.send_signal("TERM");
    // If these closed only at the drain timeout, the active connection would be closed too.
    idle.expect_closed();
    unused.expect_closed();
    active.send(body).read_response().expect_status(201);
    app.server.stop();
    assert_eq!(app.store.connect_sql().count_rows("drafts"), 1);
}

#[test]
fn timely_request_is_served_after_server_pause() {
    let app = App::start();
    let connection = RawHttpConnection::open(&app.server);
    // Once this response arrives, the earlier connection has been accepted.
    RawHttpConnection::open(&app.server)
        .send_head("GET /healthz", &app.agent_a, &[])
        .read_response()
        .expect_status(200);

    app.server.send_signal("STOP");
    let mut connection = connection.send_head("GET /healthz", &app.agent_a, &[]);
    thread::sleep(Duration::from_secs(11));
    app.server.send_signal("CONT");

    connection.read_response().expect_status(200);
}

fn format_create_request(app: &App, padding_in_head: usize) -> String {
    let body = json!({"content": build_order(1)}).to_string();
    let key = &app.agent_a.key;
    let length = body.len();
    let padding = "x".repeat(padding_in_head);
    format!(
        "{CREATE} HTTP/1.1\r\nAuthorization: Bearer {key}\r\nHost: test\r\nX: {padding}\r\n\
         Content-Length: {length}\r\n\r\n{body}"
    )
}

#[test]
fn slow_pipeline_is_closed_before_active_request_gets_408() {
    let app = App::start();
    let _lock = lock_drafts(&app);
    // The first socket read ends inside the sixth request head.
    let mut connection =
        RawHttpConnection::open(&app.server).send(format_create_request(&app, 1200).repeat(8));
    // Each request times out after 3.5 or 4 s.
    for _ in 0..2 {
        connection.read_response().expect_error(503, "unavailable");
    }
    connection.expect_closed_or_reset();
}

#[test]
fn pipeline_is_limited_to_16_queued_requests() {
    let app = App::start();
    let create = format_create_request(&app, 1);

    let mut connection = RawHttpConnection::open(&app.server).send(create.repeat(17));
    for _ in 0..17 {
        connection.read_response().expect_status(201);
    }
    // These exceed one socket read, so the remainder stays in the socket buffer.
    connection = connection.send(format_create_request(&app, 1000).repeat(40));
    for _ in 0..40 {
        connection.read_response().expect_status(201);
    }

    connection.send(create.repeat(18)).expect_closed_or_reset();
    assert!(app.store.connect_sql().count_rows("drafts") <= 58);
}
