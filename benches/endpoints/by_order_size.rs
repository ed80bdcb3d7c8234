//! A draft's lifecycle through the API, the pages and MCP, by the number of its lines.

use anyhow::Context;
use draftfence_bench::{
    http::{Connection, Headers, get_string},
    order_content::generate_order,
};
use serde_json::Value;

use crate::{clients::Clients, table::Table};

const SAMPLE_COUNT: usize = 5;
const XLSX_MEDIA_TYPE: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

pub async fn measure(
    clients: &mut Clients,
    line_count: usize,
    table: &mut Table,
) -> anyhow::Result<()> {
    for _ in 0..SAMPLE_COUNT {
        let seed = fastrand::usize(..1_000_000);
        let mut lifecycle = Lifecycle { table, seed, line_count, draft_id: String::new() };
        lifecycle.measure_agent_writes(&mut clients.agent).await?;
        lifecycle.measure_merchant_reads(clients).await?;
        lifecycle.measure_merchant_writes(&mut clients.merchant).await?;
        lifecycle.measure_mcp_tools(clients).await?;
    }
    Ok(())
}

struct Lifecycle<'a> {
    table: &'a mut Table,
    seed: usize,
    line_count: usize,
    draft_id: String,
}

impl Lifecycle<'_> {
    /// Sends a request, records its latency, and returns the response body. `endpoint` is a method,
    /// a path in which `{id}` is the draft's id, and an optional suffix for the row's label.
    async fn measure_request(
        &mut self,
        connection: &mut Connection,
        endpoint: &str,
        headers: Headers<'_>,
        body: impl AsRef<[u8]>,
        expected_status: u16,
    ) -> anyhow::Result<Vec<u8>> {
        let (method, remainder) = endpoint.split_once(' ').context("`endpoint` has no path")?;
        let (path_template, label_suffix) = remainder.split_once(' ').unwrap_or((remainder, ""));
        let path = path_template.replace("{id}", &self.draft_id);
        let row_label = format!("`{method} {path_template}` {label_suffix}");
        connection.request_body.extend(body.as_ref());
        let request = connection.send(method, &path, headers, expected_status);
        Ok(self.table.record_latency(row_label.trim_end(), request).await?.to_vec())
    }

    /// Returns the draft's content, with new quantities.
    fn generate_content(&self) -> String {
        generate_order(self.seed, self.line_count)
    }

    async fn measure_agent_writes(&mut self, agent: &mut Connection) -> anyhow::Result<()> {
        // Another seed, so that the first save replaces the SKUs.
        let initial_content = generate_order(self.seed + 1, self.line_count);
        let body = format!(r#"{{"content":{initial_content}}}"#);
        let created = self.measure_request(agent, "POST /v1/drafts", &[], body, 201).await?;
        self.draft_id = parse_string_field(&created, "id")?;
        let grant = self.measure_request(agent, "POST /v1/drafts/{id}/lease", &[], "", 201).await?;
        let token = parse_string_field(&grant, "token")?;

        for (endpoint, body, expected_status) in [
            ("PUT /v1/drafts/{id} with other SKUs", self.generate_content(), 200),
            ("PUT /v1/drafts/{id}", self.generate_content(), 200),
            ("PUT /v1/drafts/{id}/lease", String::new(), 200),
            ("POST /v1/drafts/{id}/submit", String::new(), 200),
            ("DELETE /v1/drafts/{id}/lease", String::new(), 204),
        ] {
            let headers = [("Fencing-Token", &*token)];
            self.measure_request(agent, endpoint, &headers, body, expected_status).await?;
        }
        Ok(())
    }

    async fn measure_merchant_reads(&mut self, clients: &mut Clients) -> anyhow::Result<()> {
        for path_suffix in [
            "",
            "/review",
            "/revisions",
            "/revisions/2",
            "/diff?from=2&to=3",
            "/deliveries",
            "/export?format=shopify",
        ] {
            let endpoint = format!("GET /v1/drafts/{{id}}{path_suffix}");
            self.measure_request(&mut clients.merchant, &endpoint, &[], "", 200).await?;
        }
        for path_suffix in ["", "/history", "/print"] {
            let path = format!("/drafts/{}{path_suffix}", self.draft_id);
            let row_label = format!("Page `/drafts/{{id}}{path_suffix}`");
            self.table.record_latency(&row_label, clients.fetch_page(&path)).await?;
        }
        Ok(())
    }

    async fn measure_merchant_writes(&mut self, merchant: &mut Connection) -> anyhow::Result<()> {
        let draft_path = format!("/v1/drafts/{}", self.draft_id);
        let draft = merchant.send("GET", &draft_path, &[], 200).await?;
        let mut etag = parse_string_field(draft, "etag")?;
        for (format, media_type) in [("csv", "text/csv"), ("xlsx", XLSX_MEDIA_TYPE)] {
            let endpoint = format!("GET /v1/drafts/{{id}}/export?format={format}");
            let file = self.measure_request(merchant, &endpoint, &[], "", 200).await?;
            let endpoint = format!("POST /v1/drafts/{{id}}/edits with {format}");
            let headers = [("If-Match", &*etag), ("Content-Type", media_type)];
            let edited = self.measure_request(merchant, &endpoint, &headers, file, 200).await?;
            etag = parse_string_field(&edited, "etag")?;
        }

        let endpoint = "POST /v1/drafts/{id}/edits";
        let content = self.generate_content();
        let edited =
            self.measure_request(merchant, endpoint, &[("If-Match", &etag)], content, 200).await?;
        let etag = parse_string_field(&edited, "etag")?;

        let endpoint = "POST /v1/drafts/{id}/decision";
        let decision = r#"{"decision":"approve"}"#;
        self.measure_request(merchant, endpoint, &[("If-Match", &etag)], decision, 200).await?;
        Ok(())
    }

    /// Takes a second draft from creation to submission through MCP, then deletes it.
    async fn measure_mcp_tools(&mut self, clients: &mut Clients) -> anyhow::Result<()> {
        let [initial_content, new_content] =
            [(); 2].map(|()| format!(r#""content":{}"#, self.generate_content()));
        let mut measure_tool = async |name: &str, members: &[&str]| {
            let arguments = format!("{{{}}}", members.join(","));
            clients.measure_tool(name, &arguments, self.table).await
        };
        let created = measure_tool("create_draft", &[&initial_content]).await?;
        let draft_id = format!(r#""draft_id":{}"#, created["id"]);
        measure_tool("get_draft", &[&draft_id]).await?;
        let grant = measure_tool("acquire_draft", &[&draft_id]).await?;
        let token = format!(r#""token":{}"#, grant["token"]);
        measure_tool("save_revision", &[&draft_id, &token, &new_content]).await?;
        measure_tool("renew_lease", &[&draft_id, &token]).await?;
        let submitted = measure_tool("submit_draft", &[&draft_id, &token]).await?;
        measure_tool("release_lease", &[&draft_id, &token]).await?;

        self.draft_id = get_string(&created["id"])?;
        let etag = get_string(&submitted["etag"])?;
        let headers = [("If-Match", &*etag)];
        self.measure_request(&mut clients.merchant, "DELETE /v1/drafts/{id}", &headers, "", 204)
            .await?;
        Ok(())
    }
}

fn parse_string_field(json: &[u8], name: &str) -> anyhow::Result<String> {
    get_string(&serde_json::from_slice::<Value>(json)?[name])
}
