//! An HTTP client for the API, authenticated with one API key.

use std::{
    ops::Index,
    sync::{Arc, RwLock},
};

use draftfence::{
    domain::Error,
    service::{RequestContext, Service},
};
use reqwest::{Method, blocking, header::HeaderMap, redirect::Policy};
use serde_json::{Value, json};

use super::{Server, get_string};

#[derive(Clone)]
pub struct Client {
    pub key: String,
    url: Arc<RwLock<String>>,
    http: blocking::Client,
}

#[derive(Clone, Debug)]
pub struct Draft {
    pub id: String,
    /// `/v1/drafts/{id}`
    pub path: String,
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub token: String,
    pub generation: i64,
    pub draft: Draft,
}

#[must_use]
pub struct Request(pub blocking::RequestBuilder);

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Client {
    pub fn new(url: Arc<RwLock<String>>, key: &str) -> Self {
        let http =
            blocking::Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
        Self { key: key.to_owned(), url, http: http.build().unwrap() }
    }

    /// Returns a client with the same API key for another instance.
    pub fn for_server(&self, server: &Server) -> Self {
        server.create_client(&self.key)
    }

    /// Creates an API key, and returns a client for it. Requires the admin role.
    pub fn create_api_key(&self, name: &str, role: &str, merchant: Option<&str>) -> Self {
        let body = json!({"name": name, "role": role, "merchant": merchant});
        let created = self.post("/v1/keys", body).expect_status(201);
        Self { key: get_string(&created["key"]), ..self.clone() }
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let url = format!("{}{path}", self.url.read().unwrap());
        let request = self.http.request(Method::from_bytes(method.as_bytes()).unwrap(), url);
        Request(if self.key.is_empty() { request } else { request.bearer_auth(&self.key) })
    }

    /// Authenticates on an in-process `service`, where no background task looks up API keys.
    pub async fn authenticate_on(&self, service: &Service) -> Result<RequestContext, Error> {
        tokio::select! {
            result = service.authenticate(&self.key, String::new()) => result,
            () = service.run_api_key_lookups() => unreachable!(),
        }
    }

    pub fn get(&self, path: &str) -> Response {
        self.request("GET", path).send()
    }

    pub fn post(&self, path: &str, body: Value) -> Response {
        self.request("POST", path).json(body).send()
    }

    #[track_caller]
    pub fn create_draft(&self, body: Value) -> Draft {
        Draft::from(&self.post("/v1/drafts", body).expect_status(201))
    }

    #[track_caller]
    pub fn read_draft(&self, draft: &Draft) -> Value {
        self.get(&draft.path).expect_status(200)
    }

    #[track_caller]
    pub fn acquire_lease(&self, draft: &Draft) -> Grant {
        self.acquire_lease_with(draft, json!({}))
    }

    #[track_caller]
    pub fn acquire_lease_with(&self, draft: &Draft, body: Value) -> Grant {
        Grant::from(&self.post(&draft.build_path("lease"), body).expect_status(201))
    }

    /// Acquires the lease immediately by superseding `grant`.
    #[track_caller]
    pub fn take_over_lease(&self, grant: &Grant) -> Grant {
        self.acquire_lease_with(&grant.draft, json!({"supersedes": grant.generation}))
    }

    /// Builds a request to the draft's path plus `suffix`, with the fencing token of `grant`.
    pub fn build_fenced_request(&self, method: &str, suffix: &str, grant: &Grant) -> Request {
        self.request(method, &format!("{}{suffix}", grant.draft.path))
            .header("Fencing-Token", &grant.token)
    }

    pub fn save_draft(&self, grant: &Grant, content: Value) -> Response {
        self.build_fenced_request("PUT", "", grant).json(content).send()
    }

    pub fn renew_lease(&self, grant: &Grant) -> Response {
        self.build_fenced_request("PUT", "/lease", grant).send()
    }

    pub fn release_lease(&self, grant: &Grant) -> Response {
        self.build_fenced_request("DELETE", "/lease", grant).send()
    }

    pub fn submit_draft(&self, grant: &Grant) -> Response {
        self.build_fenced_request("POST", "/submit", grant).send()
    }

    /// Builds a request to the draft's path plus `suffix`, with its current ETag in `If-Match`.
    pub fn build_if_match_request(&self, method: &str, suffix: &str, draft: &Draft) -> Request {
        let etag = get_string(&self.read_draft(draft)["etag"]);
        self.request(method, &format!("{}{suffix}", draft.path)).header("If-Match", &etag)
    }

    pub fn edit_draft(&self, draft: &Draft, content: Value) -> Response {
        self.build_if_match_request("POST", "/edits", draft).json(content).send()
    }

    pub fn decide_draft(&self, draft: &Draft, decision: &str) -> Response {
        self.build_if_match_request("POST", "/decision", draft)
            .json(json!({"decision": decision}))
            .send()
    }
}

impl Draft {
    pub fn build_path(&self, suffix: &str) -> String {
        format!("{}/{suffix}", self.path)
    }
}

impl From<&Value> for Draft {
    fn from(draft: &Value) -> Self {
        let id = get_string(&draft["id"]);
        Self { path: format!("/v1/drafts/{id}"), id }
    }
}

impl From<&Value> for Grant {
    fn from(granted: &Value) -> Self {
        let generation = granted["generation"].as_i64().unwrap();
        Self {
            token: get_string(&granted["token"]),
            generation,
            draft: Draft::from(&granted["draft"]),
        }
    }
}

impl Request {
    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value))
    }

    pub fn json(self, body: Value) -> Self {
        Self(self.0.json(&body))
    }

    pub fn body(self, media_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self(self.0.header("Content-Type", media_type).body(body.into()))
    }

    #[track_caller]
    pub fn send(self) -> Response {
        self.try_send().unwrap()
    }

    /// Returns an error if the server is unreachable or closes the connection.
    pub fn try_send(self) -> reqwest::Result<Response> {
        let response = self.0.send()?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let bytes = response.bytes()?.to_vec();
        Ok(Response {
            status,
            headers,
            json: serde_json::from_slice(&bytes).unwrap_or_default(),
            bytes,
        })
    }
}

impl Response {
    /// Asserts the status code, and returns the JSON body.
    #[track_caller]
    pub fn expect_status(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        self.json.clone()
    }

    /// Asserts that the body is a problem document with `status` and `code`, and returns it.
    #[track_caller]
    pub fn expect_error(&self, status: u16, code: &str) -> Value {
        assert_eq!((self.status, self["code"].as_str()), (status, Some(code)), "{}", self.text());
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        assert!(self["detail"].is_string());
        self.json.clone()
    }

    /// Asserts a 422, and returns the sorted JSON pointers of its validation errors.
    #[track_caller]
    pub fn get_error_pointers(&self) -> Vec<String> {
        let problem = self.expect_error(422, "invalid_request");
        let mut pointers: Vec<_> = problem["errors"]
            .as_array()
            .unwrap()
            .iter()
            .map(|error| get_string(&error["pointer"]))
            .collect();
        pointers.sort();
        pointers
    }

    /// Asserts a 200, and returns the `items` of a list response.
    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        self.expect_status(200)["items"].as_array().unwrap().clone()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn is_replay(&self) -> bool {
        self.header("idempotent-replayed") == Some("true")
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

impl Index<&str> for Response {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        &self.json[name]
    }
}
