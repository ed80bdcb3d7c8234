//! Idle and slow connections are closed to free capacity for new clients.

use std::time::Duration;

use super::serve_with_200_files;
use crate::support::{App, Client, RawHttpConnection, Request, Server, TestStore, wait_until};

/// More than `serve_with_200_files` allows.
const CONNECTION_COUNT: usize = 100;

fn open_idle_connection(server: &Server, path: &str, client: &Client) -> RawHttpConnection {
    RawHttpConnection::open(server).send_head(&format!("GET {path}"), client, &[])
}

/// The timeout is below the 95 s after which an idle connection is closed anyway.
fn assert_ready(client: &Client) {
    Request(client.request("GET", "/readyz").0.timeout(Duration::from_secs(20)))
        .send()
        .expect_status(200);
}

#[test]
fn idle_unauthenticated_connections_are_evicted_oldest_first() {
    let store = TestStore::new();
    let server = serve_with_200_files(&store);
    let admin = server.create_client(server.initial_admin_key.as_ref().unwrap());
    let anonymous = server.create_client("");
    let mut authenticated = open_idle_connection(&server, "/v1/drafts", &admin);
    authenticated.read_response().expect_status(200);
    let mut oldest = open_idle_connection(&server, "/healthz", &anonymous);
    oldest.read_response().expect_status(200);

    let _idle =
        [(); CONNECTION_COUNT].map(|()| open_idle_connection(&server, "/healthz", &anonymous));

    assert_ready(&anonymous);
    oldest.expect_closed();
    authenticated.send_head("GET /v1/drafts", &admin, &[]).read_response().expect_status(200);
    wait_until("a warning is logged", || {
        server.read_log().contains("idle or slow connections").then_some(())
    });
}

#[test]
fn idle_authenticated_connections_are_evicted_but_not_active_ones() {
    let store = TestStore::new();
    let server = serve_with_200_files(&store);
    let admin = server.create_client(server.initial_admin_key.as_ref().unwrap());
    let body = r#"{"name": "late", "role": "analyst"}"#;
    let length = format!("Content-Length: {}", body.len());
    let uploading = RawHttpConnection::open(&server).send_head("POST /v1/keys", &admin, &[&length]);

    let _idle = [(); 70].map(|()| open_idle_connection(&server, "/v1/drafts", &admin));

    assert_ready(&admin);
    uploading.send(body).read_response().expect_status(201);
}

#[test]
#[cfg(target_os = "linux")]
fn unread_public_responses_share_memory_and_are_limited() {
    const READER_COUNT: usize = 300;
    let app = App::start();
    let anonymous = app.server.create_client("");
    for path in ["/docs/swagger-ui-bundle.js", "/openapi.json"] {
        let full_length = anonymous.get(path).bytes.len() as u64;
        let kib_before = app.server.measure_anonymous_kib();

        let start_reading = |_| {
            let mut reader = open_idle_connection(&app.server, path, &anonymous);
            assert_eq!(reader.read_head().0, 200);
            reader
        };
        let mut readers: Vec<_> = (0..READER_COUNT).map(start_reading).collect();

        let kib_per_reader =
            app.server.measure_anonymous_kib().saturating_sub(kib_before) / READER_COUNT;
        assert!(kib_per_reader < 80, "each reader of {path} holds {kib_per_reader} KiB");
        assert_eq!(anonymous.get(path).bytes.len() as u64, full_length);
        if full_length > 1 << 20 {
            // This response exceeds the socket buffers, so the evicted oldest reader gets only part
            // of it.
            assert!(readers[0].read_body(full_length) < full_length);
            assert_eq!(readers[READER_COUNT - 1].read_body(full_length), full_length);
        }
    }
}
