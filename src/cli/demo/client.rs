//! An HTTP client for one API key.

use anyhow::{Context, ensure};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

pub struct Client {
    pub name: &'static str,
    pub api_key: String,
    url: String,
    http: reqwest::Client,
}

impl Client {
    pub fn new(name: &'static str, url: &str, api_key: String) -> anyhow::Result<Self> {
        // Loopback needs no proxy and no certificates, and a minimal host may have none.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Self { name, api_key, url: url.to_owned(), http })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.api_key)
    }

    pub fn create_draft(&self, body: &Value) -> RequestBuilder {
        self.request(Method::POST, "/v1/drafts").json(body)
    }

    pub fn post_action(&self, draft: &Value, action: &str) -> RequestBuilder {
        self.request(Method::POST, &format!("/v1/drafts/{}/{action}", to_text(&draft["id"])))
    }

    pub fn save_draft(&self, draft: &Value, grant: &Value, content: &Value) -> RequestBuilder {
        let request = self.request(Method::PUT, &format!("/v1/drafts/{}", to_text(&draft["id"])));
        add_token(request, grant).json(content)
    }
}

/// `grant` is the response to an acquire.
pub fn add_token(request: RequestBuilder, grant: &Value) -> RequestBuilder {
    request.header("Fencing-Token", to_text(&grant["token"]))
}

/// Fails unless the response has `status`, so that the demo never prints a false result.
pub async fn send(status: u16, request: RequestBuilder) -> anyhow::Result<Value> {
    let response = request.send().await?;
    let actual = response.status();
    let path = response.url().path().to_owned();
    let body = response.text().await?;
    ensure!(actual == status, "{path} responded with {actual}, not {status}: {body}");
    if body.is_empty() { Ok(Value::Null) } else { serde_json::from_str(&body).context(path) }
}

/// Formats a string without quotes, and null as `-`.
pub fn to_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "-".to_owned(),
        other => other.to_string(),
    }
}
