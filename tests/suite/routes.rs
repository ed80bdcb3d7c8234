//! Access control for every route: each role of the draft's merchant and of another tenant, and no
//! API key.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::{
    pages::PageSession,
    support::{App, Client, Draft, Response, build_order, get_string},
};

const ROLES: [&str; 4] = ["agent", "merchant", "analyst", "admin"];
/// Also used in the owner's API key names, supplier and SKU, so that any leak contains this string.
const OWNER: &str = "wingtip";
const CSV: &str = "sku,quantity\nAR-5381,2\n";

/// A route and its expected statuses: unauthenticated, for each of `ROLES` of the draft's merchant,
/// and for each role of another tenant. For a page, 401 represents a redirect to the sign-in page;
/// agents cannot sign in.
type AccessRow = (&'static str, u16, [u16; 4], [u16; 4]);

#[rustfmt::skip]
const API_ROUTES: &[AccessRow] = &[
    ("POST /v1/drafts",                   401, [201, 201, 403, 201], [403, 403, 403, 403]),
    ("GET /v1/drafts",                    401, [200, 200, 200, 200], [200, 200, 200, 200]),
    ("GET /v1/drafts/{id}",               401, [200, 200, 200, 200], [404, 404, 404, 404]),
    ("PUT /v1/drafts/{id}",               401, [200, 403, 403, 403], [404, 403, 403, 403]),
    ("DELETE /v1/drafts/{id}",            401, [204, 204, 403, 204], [404, 404, 403, 404]),
    ("POST /v1/drafts/{id}/submit",       401, [200, 403, 403, 403], [404, 403, 403, 403]),
    ("GET /v1/drafts/{id}/revisions",     401, [200, 200, 200, 200], [404, 404, 404, 404]),
    ("GET /v1/drafts/{id}/revisions/{n}", 401, [200, 200, 200, 200], [404, 404, 404, 404]),
    ("GET /v1/drafts/{id}/diff",          401, [200, 200, 200, 200], [404, 404, 404, 404]),
    ("POST /v1/drafts/{id}/lease",        401, [201, 403, 403, 403], [404, 403, 403, 403]),
    ("PUT /v1/drafts/{id}/lease",         401, [200, 403, 403, 403], [404, 403, 403, 403]),
    ("DELETE /v1/drafts/{id}/lease",      401, [204, 204, 403, 204], [404, 404, 403, 404]),
    ("POST /v1/leases",                   401, [201, 403, 403, 403], [204, 403, 403, 403]),
    ("GET /v1/drafts/{id}/review",        401, [200, 200, 200, 200], [404, 404, 404, 404]),
    ("GET /v1/drafts/{id}/export",        401, [200, 200, 200, 200], [404, 404, 404, 404]),
    ("POST /v1/drafts/{id}/edits",        401, [403, 200, 403, 200], [403, 404, 403, 404]),
    ("POST /v1/drafts/{id}/edits?preview=true", 401, [403, 200, 403, 200], [403, 404, 403, 404]),
    ("POST /v1/drafts/{id}/decision",     401, [403, 200, 403, 200], [403, 404, 403, 404]),
    ("POST /v1/decisions",                401, [403, 200, 403, 200], [403, 200, 403, 200]),
    ("GET /v1/drafts/{id}/deliveries",    401, [200, 200, 200, 200], [404, 404, 404, 404]),
    // No webhook is configured. Only a principal that may retry deliveries gets that 409.
    ("POST /v1/drafts/{id}/deliveries",   401, [403, 403, 403, 409], [403, 403, 403, 404]),
    ("GET /v1/audit",                     401, [403, 200, 200, 200], [403, 200, 200, 200]),
    ("GET /v1/audit?format=csv",          401, [403, 200, 200, 200], [403, 200, 200, 200]),
    ("GET /v1/audit?draft_id={id}",       401, [200, 200, 200, 200], [200, 200, 200, 200]),
    ("GET /v1/audit/{id}",                401, [403, 200, 200, 200], [403, 404, 404, 404]),
    ("POST /v1/keys",                     401, [403, 403, 403, 201], [403, 403, 403, 403]),
    ("GET /v1/keys",                      401, [403, 403, 403, 200], [403, 403, 403, 200]),
    ("DELETE /v1/keys/{name}",            401, [403, 403, 403, 204], [403, 403, 403, 404]),
    ("POST /mcp",                         401, [200, 403, 403, 403], [200, 403, 403, 403]),
];

#[rustfmt::skip]
const PAGE_ROUTES: &[AccessRow] = &[
    ("GET /",                             401, [401, 200, 200, 200], [401, 200, 200, 200]),
    ("GET /?status=open",                 401, [401, 200, 200, 200], [401, 200, 200, 200]),
    ("POST /",                            401, [401, 200, 403, 200], [401, 200, 403, 200]),
    ("GET /next",                         401, [401, 303, 303, 303], [401, 303, 303, 303]),
    ("GET /drafts/{id}",                  401, [401, 200, 200, 200], [401, 404, 404, 404]),
    ("POST /drafts/{id}",                 401, [401, 303, 403, 303], [401, 404, 403, 404]),
    ("GET /drafts/{id}/state",            401, [401, 200, 200, 200], [401, 404, 404, 404]),
    ("GET /drafts/{id}/history",          401, [401, 200, 200, 200], [401, 404, 404, 404]),
    ("GET /drafts/{id}/print",            401, [401, 200, 200, 200], [401, 404, 404, 404]),
    ("GET /drafts/{id}/export",           401, [401, 200, 200, 200], [401, 404, 404, 404]),
    ("POST /drafts/{id}/upload",          401, [401, 200, 403, 200], [401, 404, 404, 404]),
    ("GET /drafts/{id}/upload",           401, [401, 200, 200, 200], [401, 404, 404, 404]),
    ("GET /drafts/{id}/import",           401, [401, 200, 200, 200], [401, 404, 404, 404]),
    ("POST /drafts/{id}/import",          401, [401, 303, 403, 303], [401, 404, 403, 404]),
    ("POST /drafts/{id}/deliveries",      401, [401, 403, 403, 409], [401, 403, 403, 404]),
    ("GET /activity?kind=all",            401, [401, 200, 200, 200], [401, 200, 200, 200]),
    ("GET /activity/{id}",                401, [401, 200, 200, 200], [401, 404, 404, 404]),
    ("POST /sign-out",                    401, [401, 303, 303, 303], [401, 303, 303, 303]),
    ("POST /sign-in",                     401, [403, 303, 303, 303], [403, 303, 303, 303]),
    ("GET /sign-in/{secret}",             401, [401, 401, 401, 401], [401, 401, 401, 401]),
];

/// Routes that require no authentication.
const PUBLIC_ROUTES: &[&str] = &[
    "GET /healthz",
    "GET /readyz",
    "GET /metrics",
    "GET /openapi.json",
    "GET /docs",
    "GET /docs/{file}",
    "GET /sign-in",
    "GET /assets/pages.css",
    "GET /assets/pages.js",
    "GET /assets/icon.svg",
];

#[test]
fn every_route_has_access_expectations() {
    let listed_routes =
        API_ROUTES.iter().chain(PAGE_ROUTES).map(|row| row.0).chain(PUBLIC_ROUTES.iter().copied());
    let covered: BTreeSet<_> = listed_routes.map(|route| strip_query(route).to_owned()).collect();
    let served = draftfence::http::routes::list_endpoints().into_iter();
    let served: BTreeSet<_> =
        served.map(|endpoint| format!("{} {}", endpoint.method, endpoint.path)).collect();
    assert_eq!(served.symmetric_difference(&covered).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn api_routes_enforce_role_and_merchant() {
    assert_access(API_ROUTES, send_api_request);
}

#[test]
fn pages_enforce_role_and_merchant() {
    assert_access(PAGE_ROUTES, send_page_request);
}

#[test]
fn public_routes_expose_no_merchant_data() {
    let rows: Vec<AccessRow> =
        PUBLIC_ROUTES.iter().map(|route| (*route, 200, [200; 4], [200; 4])).collect();
    assert_access(&rows, send_api_request);
}

/// One request on a new, leased draft of `OWNER`.
struct Case<'a> {
    app: &'a App,
    route: &'a str,
    role: &'a str,
    client: &'a Client,
    created: Value,
}

/// Asserts the statuses in `rows`. Also asserts that no response to an outsider contains `OWNER`'s
/// data, and that neither an outsider's request nor a rejected one changes the draft.
fn assert_access(rows: &[AccessRow], send: impl Fn(&Case<'_>) -> Response) {
    let app = App::start();
    let create_clients = |merchant| {
        ROLES.map(|role| {
            app.admin.create_api_key(&format!("{merchant}-{role}"), role, Some(merchant))
        })
    };
    let owner_clients = create_clients(OWNER);
    let other_tenant_clients = create_clients("globex");
    let unauthenticated = app.server.create_client("");
    let lines = json!([{"sku": OWNER, "quantity": 1, "unit_cost": 1}]);
    let content = json!({"supplier": OWNER, "currency": "USD", "lines": lines});
    owner_clients[0].create_draft(json!({"content": content}));

    let get_status = |route, role, client: &Client, is_outsider: bool| {
        let created = owner_clients[0].post("/v1/drafts", json!({"content": content, "lease": {}}));
        let case = Case { app: &app, route, role, client, created: created.expect_status(201) };
        let draft = Draft::from(&case.created);
        let read_state = || (app.admin.read_draft(&draft), app.list_event_kinds(&draft));
        let before = read_state();
        let response = send(&case);

        let response_text = format!("{:?} {}", response.headers, response.text());
        for private in [OWNER, &get_string(&case.created["number"])] {
            assert!(
                !is_outsider || !response_text.contains(private),
                "{route} as {role} exposes {private}"
            );
        }
        if is_outsider || response.status >= 400 {
            assert_eq!(read_state(), before, "{route} as {role}");
        }
        let redirects_to_sign_in =
            response.header("location").is_some_and(|location| location.starts_with("/sign-in"));
        // Signing out also redirects to the sign-in page, but clears the cookie.
        if redirects_to_sign_in && response.header("set-cookie").is_none() {
            401
        } else {
            response.status
        }
    };
    let actual_rows = rows.iter().map(|&(route, ..)| -> AccessRow {
        let get_statuses = |clients: &[Client; 4], is_outsider| {
            std::array::from_fn(|index| {
                get_status(route, ROLES[index], &clients[index], is_outsider)
            })
        };
        (
            route,
            get_status(route, "unauthenticated", &unauthenticated, true),
            get_statuses(&owner_clients, false),
            get_statuses(&other_tenant_clients, true),
        )
    });
    let unexpected: Vec<_> = actual_rows.filter(|row| !rows.contains(row)).collect();
    assert!(unexpected.is_empty(), "unexpected statuses: {unexpected:?}");
}

fn strip_query(route: &str) -> &str {
    route.split('?').next().unwrap()
}

impl Case<'_> {
    fn get_field(&self, name: &str) -> String {
        get_string(&self.created[name])
    }

    fn resolve_method_and_path(&self) -> (&str, String) {
        let (method, path) = self.route.split_once(' ').unwrap();
        let id = match path {
            "/v1/audit/{id}" | "/activity/{id}" => {
                self.app.list_events(&Draft::from(&self.created))[0]["id"].to_string()
            }
            _ => self.get_field("id"),
        };
        if path.contains("{name}") {
            self.app.admin.create_api_key(&id, "analyst", Some(OWNER));
        }
        let path = path.replace("{id}", &id).replace("{name}", &id).replace("{n}", "1");
        (method, path.replace("{file}", "swagger-ui.css").replace("{secret}", "unknown"))
    }
}

/// Sends a valid request, so that only the API key can cause a rejection.
fn send_api_request(case: &Case<'_>) -> Response {
    let id = case.get_field("id");
    let etag = case.get_field("etag");
    let token = case.get_field("token");
    let (method, path) = case.resolve_method_and_path();
    let mut request = case.client.request(method, &path).header("If-Match", &etag);
    if ["agent", "unauthenticated"].contains(&case.role) {
        request = request.header("Fencing-Token", &token);
    }
    let body = match strip_query(case.route) {
        "POST /v1/drafts" => json!({"content": build_order(1), "merchant": OWNER}),
        "PUT /v1/drafts/{id}" | "POST /v1/drafts/{id}/edits" => build_order(2),
        "POST /v1/drafts/{id}/lease" => json!({"supersedes": 1}),
        "POST /v1/drafts/{id}/decision" => json!({"decision": "approve"}),
        "POST /v1/decisions" => json!({"items": [{"id": id, "etag": etag, "decision": "approve"}]}),
        "POST /v1/keys" => json!({"name": id, "role": "admin", "merchant": OWNER}),
        "POST /mcp" => {
            request = request.header("Accept", "application/json, text/event-stream");
            let tool =
                json!({"name": "submit_draft", "arguments": {"draft_id": id, "token": token}});
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool})
        }
        _ => return request.send(),
    };
    request.json(body).send()
}

fn send_page_request(case: &Case<'_>) -> Response {
    let mut session = PageSession::new(case.app);
    let etag = case.get_field("etag");
    let sign_in_response = session.post("/sign-in", &[("key", &case.client.key)]);
    if case.route == "POST /sign-in" {
        return sign_in_response;
    }
    if sign_in_response.status == 303 {
        session = session.with_session_cookie(&sign_in_response);
    }
    match case.resolve_method_and_path() {
        ("GET", path) => session.get(&path),
        (_, path) if path.ends_with("/upload") => {
            session.upload_csv(&Draft::from(&case.created), &etag, CSV)
        }
        (_, path) => {
            let checkbox_name = format!("approve.{}", case.get_field("id"));
            let file = URL_SAFE_NO_PAD.encode(CSV);
            session.post(
                &path,
                &[("etag", &etag), ("action", "approve"), (&checkbox_name, &etag), ("file", &file)],
            )
        }
    }
}
