//! One connection for each role, and the merchant's browser session.

use anyhow::{Context, ensure};
use draftfence_bench::{http::Connection, server::Server, sign_in::SignInForm};
use serde_json::Value;

use crate::table::Table;

pub struct Clients {
    pub agent: Connection,
    pub merchant: Connection,
    pub merchant_api_key: String,
    pub analyst: Connection,
    pub admin: Connection,
    session_cookie: String,
}

impl Clients {
    pub async fn connect(server: &Server) -> anyhow::Result<Self> {
        let merchant_api_key = server.create_api_key("merchant")?;
        let mut merchant = Connection::open(server.port, &merchant_api_key).await?;
        Ok(Self {
            agent: Connection::open(server.port, &server.agent_api_key).await?,
            analyst: Connection::open(server.port, &server.create_api_key("analyst")?).await?,
            admin: Connection::open(server.port, &server.create_api_key("admin")?).await?,
            session_cookie: sign_in(&mut merchant, &merchant_api_key).await?,
            merchant,
            merchant_api_key,
        })
    }

    /// Reopens every connection. Filling the store takes longer than the server's idle timeout.
    pub async fn reconnect(&mut self) -> anyhow::Result<()> {
        for connection in [&mut self.agent, &mut self.merchant, &mut self.analyst, &mut self.admin]
        {
            connection.reconnect().await?;
        }
        Ok(())
    }

    pub async fn fetch_page(&mut self, path: &str) -> anyhow::Result<()> {
        self.merchant.send("GET", path, &[("Cookie", &self.session_cookie)], 200).await.map(drop)
    }

    /// Calls an MCP tool as the agent, records the latency in `table`, and returns the result's
    /// structured content. `arguments` is a JSON object.
    pub async fn measure_tool(
        &mut self,
        name: &str,
        arguments: &str,
        table: &mut Table,
    ) -> anyhow::Result<Value> {
        let request = format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{name}","arguments":{arguments}}}}}"#
        );
        self.agent.request_body.extend(request.bytes());
        let headers = [("Accept", "application/json, text/event-stream")];
        let request = self.agent.send("POST", "/mcp", &headers, 200);
        let body = table.record_latency(&format!("MCP `{name}`"), request).await?;

        // The body may be a server-sent event, whose JSON follows a field name.
        let json_start =
            body.iter().position(|byte| *byte == b'{').context("POST /mcp returned no JSON")?;
        let mut response: Value = serde_json::from_slice(&body[json_start..])?;
        let is_success = response["result"].is_object() && response["result"]["isError"] != true;
        ensure!(is_success, "the MCP tool {name} failed: {response}");
        Ok(response["result"]["structuredContent"].take())
    }
}

/// Returns the session cookie.
async fn sign_in(connection: &mut Connection, api_key: &str) -> anyhow::Result<String> {
    let status = SignInForm::fetch(connection, api_key).await?.submit(connection).await?;
    ensure!(status == 303, "POST /sign-in returned {status}, expected 303");
    connection.cookie.take().context("POST /sign-in set no session cookie")
}
