//! Clients that send oversized bodies, stall, stay idle or read slowly. Each reconnects repeatedly.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use draftfence_bench::{
    http::{Connection, get_string},
    server::Server,
};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep, timeout_at},
};

const MIB: usize = 1 << 20;
/// Longer than the server's timeout for a client that does not read its response.
const SLOW_READ_DELAY: Duration = Duration::from_secs(40);
const RECONNECT_DELAY: Duration = Duration::from_secs(2);

pub struct MisbehavingClients {
    port: u16,
    groups: Vec<ClientGroup>,
}

struct ClientGroup {
    name: &'static str,
    client_count: usize,
    request: String,
    read_mode: ReadMode,
}

#[derive(Clone, Copy, PartialEq)]
enum ReadMode {
    /// Reads the status code, and disconnects.
    Immediate,
    /// The same, after [`SLOW_READ_DELAY`].
    Delayed,
    /// Keeps the connection open until the server closes it.
    UntilClosed,
}

impl MisbehavingClients {
    pub async fn prepare(server: &Server) -> anyhow::Result<Self> {
        use ReadMode::{Delayed, Immediate, UntilClosed};

        let oversized_api_key = server.create_named_api_key("oversized-body", "agent")?;
        let stalled_api_key = server.create_named_api_key("stalled-upload", "agent")?;
        let slow_read_api_key = server.create_named_api_key("slow-read", "agent")?;

        let oversized_body = " ".repeat(9 * MIB);
        let oversized = format_post(&oversized_api_key, oversized_body.len(), &oversized_body);
        let oversized_chunked = format_request(
            "POST /v1/drafts",
            &oversized_api_key,
            "Transfer-Encoding: chunked",
            &format!("{:x}\r\n{oversized_body}", oversized_body.len()),
        );
        let invalid_body = format_new_draft(r#"{"a":0,"b":0,"c":0}"#, 10_000);
        let invalid = format_post(&oversized_api_key, invalid_body.len(), &invalid_body);
        let stalled_headers = "PUT /v1/drafts HTTP/1.1\r\nHo".to_owned();
        let stalled_body = format_post(&stalled_api_key, 8 * MIB, &oversized_body[..2 * MIB]);
        let large_draft_id = create_large_draft(server, &slow_read_api_key).await?;
        let get_large_draft = format_request(
            &format!("GET /v1/drafts/{large_draft_id}"),
            &slow_read_api_key,
            "Accept: */*",
            "",
        );
        let get_script = format_unauthenticated_get("/docs/swagger-ui-bundle.js");
        let get_openapi = format_unauthenticated_get("/openapi.json").repeat(8);

        let groups = [
            ("oversized body", 2, oversized, Immediate),
            ("oversized chunked body", 2, oversized_chunked, Immediate),
            ("50,000 validation errors", 2, invalid, Immediate),
            ("invalid API key", 50, format_post("df_wrong", 2, "{}"), Immediate),
            ("stalled headers", 500, stalled_headers, Immediate),
            ("stalled body", 20, stalled_body, Immediate),
            ("slow read of a draft", 20, get_large_draft, Delayed),
            ("slow read of a script, unauthenticated", 400, get_script, Delayed),
            ("slow read of OpenAPI, unauthenticated", 400, get_openapi, Delayed),
            ("idle, unauthenticated", 5100, format_unauthenticated_get("/healthz"), UntilClosed),
        ];
        let groups = groups.map(|(name, client_count, request, read_mode)| ClientGroup {
            name,
            client_count,
            request,
            read_mode,
        });
        Ok(Self { port: server.port, groups: groups.into() })
    }

    /// Returns the number of connections for each group and outcome.
    pub async fn run(&self, deadline: Instant) -> anyhow::Result<BTreeMap<String, u64>> {
        let outcome_counts = RefCell::new(BTreeMap::new());
        let run_client = async |group: &ClientGroup| {
            while let Ok(result) = timeout_at(deadline, self.send_request(group)).await {
                let outcome = result.unwrap_or_else(|_| "disconnected".to_owned());
                let label = format!("{}: {outcome}", group.name);
                *outcome_counts.borrow_mut().entry(label).or_default() += 1;
                sleep(RECONNECT_DELAY).await;
            }
        };
        let clients: FuturesUnordered<_> = self
            .groups
            .iter()
            .flat_map(|group| std::iter::repeat_n(group, group.client_count))
            .map(run_client)
            .collect();
        clients.collect::<()>().await;
        Ok(outcome_counts.into_inner())
    }

    /// Sends the request of `group` on a new connection, and returns the response's status code.
    async fn send_request(&self, group: &ClientGroup) -> std::io::Result<String> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await?;
        stream.write_all(group.request.as_bytes()).await?;
        if group.read_mode == ReadMode::Delayed {
            sleep(SLOW_READ_DELAY).await;
        }
        let mut status_line_prefix = *b"HTTP/1.1 000";
        stream.read_exact(&mut status_line_prefix).await?;
        if group.read_mode == ReadMode::UntilClosed {
            stream.read_to_end(&mut Vec::new()).await?;
        }
        let status_code = &status_line_prefix["HTTP/1.1 ".len()..];
        Ok(String::from_utf8_lossy(status_code).into_owned())
    }
}

/// Creates a draft of about 8 MB, and returns its id.
async fn create_large_draft(server: &Server, api_key: &str) -> anyhow::Result<String> {
    let line = format!(r#"{{"sku":"A","quantity":1,"reason":"{}"}}"#, "x".repeat(4000));
    let body = format_new_draft(&line, 2000);
    let mut connection = Connection::open(server.port, api_key).await?;
    let created = connection.send_json("POST", "/v1/drafts", &[], &body, 201).await?;
    get_string(&created["id"])
}

fn format_new_draft(line: &str, line_count: usize) -> String {
    let lines = vec![line; line_count].join(",");
    format!(r#"{{"content":{{"supplier":"S","currency":"USD","lines":[{lines}]}}}}"#)
}

fn format_request(method_and_path: &str, api_key: &str, header: &str, body: &str) -> String {
    format!(
        "{method_and_path} HTTP/1.1\r\nHost: soak\r\nAuthorization: Bearer {api_key}\r\n\
         {header}\r\n\r\n{body}"
    )
}

/// `content_length` may exceed the length of `body`, which stalls the upload.
fn format_post(api_key: &str, content_length: usize, body: &str) -> String {
    format_request("POST /v1/drafts", api_key, &format!("Content-Length: {content_length}"), body)
}

fn format_unauthenticated_get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: soak\r\n\r\n")
}
