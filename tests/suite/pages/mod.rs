//! The HTML pages, over HTTP and in Chromium.

mod access;
mod browser;
mod chromium;
mod demo;
mod review;
mod views;

use serde_json::{Value, json};

use crate::support::{App, Client, Draft, Response, Server, build_order_with_lines, get_string};

/// A browser session without JavaScript: a cookie, and the CSRF token for its forms.
pub struct PageSession {
    client: Client,
    cookie: String,
    token: String,
}

impl PageSession {
    /// Opens the sign-in page without signing in.
    pub fn new(app: &App) -> Self {
        Self::for_server(&app.server)
    }

    pub fn for_server(server: &Server) -> Self {
        let client = server.create_client("");
        let page = client.get("/sign-in");
        Self { cookie: get_cookie(&page), token: get_input_value(&page, "token"), client }
    }

    #[track_caller]
    pub fn sign_in(app: &App, client: &Client) -> Self {
        let session = Self::new(app);
        let response = session.post("/sign-in", &[("key", &client.key)]);
        session.with_session_cookie(&response)
    }

    #[track_caller]
    pub fn with_session_cookie(mut self, sign_in_response: &Response) -> Self {
        sign_in_response.expect_status(303);
        self.cookie = get_cookie(sign_in_response);
        self.token = get_input_value(&self.get("/"), "token");
        self
    }

    pub fn get(&self, path: &str) -> Response {
        self.client.request("GET", path).header("Cookie", &self.cookie).send()
    }

    #[track_caller]
    fn read_page(&self, path: &str) -> String {
        let page = self.get(path);
        page.expect_status(200);
        page.text()
    }

    fn build_form_request(&self, path: &str, fields: &[(&str, &str)]) -> crate::support::Request {
        let fields = [&[("token", self.token.as_str())], fields].concat();
        let body = serde_urlencoded::to_string(fields).unwrap();
        let request = self.client.request("POST", path).header("Cookie", &self.cookie);
        request.body("application/x-www-form-urlencoded", body)
    }

    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Response {
        self.build_form_request(path, fields).send()
    }

    pub fn upload_csv(&self, draft: &Draft, etag: &str, csv: &str) -> Response {
        let fields = [("etag", etag), ("\"file\"; filename=\"order.csv\"", csv)];
        self.post_multipart(&format!("{}/upload", get_page_path(draft)), &fields)
    }

    fn post_multipart(&self, path: &str, fields: &[(&str, &str)]) -> Response {
        let encode_part = |(name, value): &(&str, &str)| {
            format!("--part\r\nContent-Disposition: form-data; name={name}\r\n\r\n{value}\r\n")
        };
        let parts: String =
            [("token", &*self.token)].iter().chain(fields).map(encode_part).collect();
        let request = self.client.request("POST", path).header("Cookie", &self.cookie);
        request.body("multipart/form-data; boundary=part", parts + "--part--").send()
    }
}

#[track_caller]
fn get_cookie(response: &Response) -> String {
    response.header("set-cookie").expect("a cookie").split(';').next().unwrap().to_owned()
}

/// Returns the value of the first input named `name` in `page`.
#[track_caller]
fn get_input_value(page: &Response, name: &str) -> String {
    let html = page.text();
    let (_, rest) = html.split_once(&format!("name=\"{name}\" value=\"")).expect(&html);
    rest.split('"').next().unwrap().to_owned()
}

#[track_caller]
fn assert_contains_all(page: &str, expected: &[&str]) {
    for text in expected {
        assert!(page.contains(text), "no {text:?} in {page}");
    }
}

fn get_page_path(draft: &Draft) -> String {
    format!("/drafts/{}", draft.id)
}

fn read_etag(app: &App, draft: &Draft) -> String {
    get_string(&app.admin.read_draft(draft)["etag"])
}

/// Builds content with one line per SKU and quantity, at a unit cost of 2.50 USD.
fn build_order_with_skus(lines: &[(&str, u32)]) -> Value {
    let build_line = |(sku, quantity): &(&str, u32)| json!({"sku": sku, "quantity": quantity, "unit_cost": "2.50"});
    build_order_with_lines(lines.iter().map(build_line).collect())
}

fn create_submitted_draft(app: &App, content: Value) -> Draft {
    app.merchant.create_draft(json!({"content": content}))
}

/// agent-b takes over and saves `accepted`; then agent-a's save of `rejected` fails. Returns the
/// rejection event.
fn cause_stale_save(app: &App, draft: &Draft, accepted: Value, rejected: Value) -> Value {
    let stale = app.agent_a.acquire_lease(draft);
    app.agent_b.save_draft(&app.agent_b.take_over_lease(&stale), accepted).expect_status(200);
    app.agent_a.save_draft(&stale, rejected).expect_status(409);
    app.list_events(draft).pop().unwrap()
}
