//! Fuzz targets that send headers, query strings and cursors to an in-process server, so that the
//! input also reaches the database. No response may have a 5xx status.

use std::{
    sync::{LazyLock, mpsc},
    thread,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use draftfence::{
    app,
    config::{Overrides, Settings},
    domain::Role,
    http,
    service::{Access, api_keys::NewKey},
    workers::Webhooks,
};
use reqwest::{
    Method,
    blocking::{Client, RequestBuilder},
    header::{HeaderMap, HeaderValue},
    redirect::Policy,
};
use serde_json::Value;

use crate::parsers::ORDER_JSON;

const HEADER_NAMES: [&str; 10] = [
    "authorization",
    "fencing-token",
    "if-match",
    "idempotency-key",
    "x-request-id",
    "content-type",
    "content-encoding",
    "cookie",
    "origin",
    "accept",
];
const LIST_PATHS: [&str; 5] =
    ["/v1/drafts", "/v1/audit", "/v1/keys", "/v1/drafts/ID/revisions", "/v1/drafts/ID/diff"];
const ENDPOINTS: [(Method, &str); 5] = [
    (Method::PUT, "/v1/drafts/ID"),
    (Method::GET, "/v1/drafts/ID"),
    (Method::POST, "/v1/drafts/ID/edits?preview=true"),
    (Method::POST, "/mcp"),
    (Method::GET, "/"),
];
const MAX_HEADER_COUNT: usize = 20;

static SERVER: LazyLock<Server> = LazyLock::new(Server::start);

/// The first byte of `input` selects from `LIST_PATHS`. The rest is the query string, optionally
/// followed by a newline and the cursor's payload before base64 encoding.
pub fn fuzz_cursor(input: &[u8]) {
    let Some((selector, input)) = input.split_first() else { return };
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let list_path = LIST_PATHS[usize::from(*selector) % LIST_PATHS.len()];
    let query = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let mut path = format!("{list_path}?{query}");
    if let Some(cursor_payload) = parts.next() {
        path = format!("{path}&cursor={}", URL_SAFE_NO_PAD.encode(cursor_payload));
    }
    assert_no_server_error(
        SERVER.build_request(Method::GET, &path).bearer_auth(&SERVER.admin_api_key),
    );
}

/// The first byte of `input` selects from `ENDPOINTS`. In each line of the rest, the first byte
/// selects from `HEADER_NAMES`, and the remaining bytes are the header's value.
pub fn fuzz_headers(input: &[u8]) {
    let Some((selector, input)) = input.split_first() else { return };
    let (method, path) = &ENDPOINTS[usize::from(*selector) % ENDPOINTS.len()];
    let mut headers = HeaderMap::new();
    let lines = input.split(|byte| *byte == b'\n');
    for (selector, value) in lines.filter_map(<[u8]>::split_first).take(MAX_HEADER_COUNT) {
        if let Ok(value) = HeaderValue::from_bytes(value) {
            headers.append(HEADER_NAMES[usize::from(*selector) % HEADER_NAMES.len()], value);
        }
    }
    let api_key =
        if path.contains("edits") { &SERVER.admin_api_key } else { &SERVER.agent_api_key };
    let request = SERVER.build_request(method.clone(), path).bearer_auth(api_key);
    let request = request.header("fencing-token", &SERVER.token);
    assert_no_server_error(request.headers(headers).body(ORDER_JSON));
}

fn assert_no_server_error(request: RequestBuilder) {
    // Retry once: the server closes a connection after rejecting a request without reading its
    // body, and the client may have reused that connection. The retry cannot mask a server panic,
    // which aborts the whole process.
    let retry_request = request.try_clone().unwrap();
    let response = request.send().or_else(|_| retry_request.send()).unwrap();
    let status = response.status();
    let body = response.text().unwrap();
    assert!(!status.is_server_error(), "{status}: {body}");
}

struct Server {
    client: Client,
    url: String,
    admin_api_key: String,
    agent_api_key: String,
    draft_id: String,
    token: String,
}

impl Server {
    fn start() -> Self {
        let listener = http::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (api_key_sender, api_key_receiver) = mpsc::channel();
        thread::spawn(|| {
            actix_web::rt::System::new().block_on(run_server(listener, api_key_sender))
        });
        let admin_api_key = api_key_receiver.recv().unwrap();
        let agent_api_key = api_key_receiver.recv().unwrap();

        let client = Client::builder().no_proxy().redirect(Policy::none()).build().unwrap();
        let body = format!(r#"{{"content": {ORDER_JSON}, "lease": {{}}}}"#);
        let request =
            client.post(format!("{url}/v1/drafts")).bearer_auth(&agent_api_key).body(body);
        let draft: Value = request.send().unwrap().json().unwrap();
        let draft_id = draft["id"].as_str().unwrap().to_owned();
        let token = draft["token"].as_str().unwrap().to_owned();
        Self { client, url, admin_api_key, agent_api_key, draft_id, token }
    }

    fn build_request(&self, method: Method, path: &str) -> RequestBuilder {
        let path = path.replacen("ID", &self.draft_id, 1);
        self.client.request(method, format!("{}{path}", self.url))
    }
}

/// Sends an admin and then an agent API key to `api_key_sender`, and serves requests on `listener`.
async fn run_server(listener: http::Listener, api_key_sender: mpsc::Sender<String>) {
    let directory = tempfile::tempdir().unwrap();
    let get_sqlite_path = || directory.path().join("fuzz.db").to_str().map(str::to_owned);
    let database = std::env::var("FUZZ_DATABASE_URL").ok().or_else(get_sqlite_path);
    let settings = Settings::load(Overrides { database, ..Overrides::default() }).unwrap();
    let service = app::open_service(&settings, Access::Serve).unwrap();
    for role in [Role::Admin, Role::Agent] {
        // API key names are unique, and the database may contain those of an earlier run.
        let name = format!("{role}-{}", std::process::id());
        let new_key = NewKey { name, role, merchant: Some("acme".to_owned()) };
        let created_key =
            service.create_key(&service.create_operator_context(), new_key).await.unwrap();
        api_key_sender.send(created_key.key).unwrap();
    }
    app::start_server(&service, &settings, listener, Webhooks::default()).unwrap().await.unwrap();
}
