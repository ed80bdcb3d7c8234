//! Sessions, sign-in links, CSRF tokens, roles, tenant isolation and response headers.

use serde_json::json;

use super::{
    PageSession, assert_contains_all, cause_stale_save, get_input_value, get_page_path, read_etag,
};
use crate::support::{App, RawHttpConnection, TestStore, build_order, get_string, run_in_parallel};

fn create_sign_in_link(app: &App, name: &str) -> (String, String) {
    let link = app.store.run_command(&["key", "link", name]);
    let secret = link.trim().strip_prefix("http://127.0.0.1:8080/sign-in/").unwrap();
    (format!("/sign-in/{secret}"), secret.to_owned())
}

#[test]
fn sign_in_redirects_only_to_local_paths() {
    let app = App::start();
    let unauthenticated = PageSession::new(&app);
    let redirect = unauthenticated.get("/activity?days=7");
    assert_eq!(redirect.header("location"), Some("/sign-in?next=%2Factivity%3Fdays%3D7"));
    let cases = [
        ("/activity?days=7", "/activity?days=7"),
        ("//other.example", "/"),
        ("/\\other.example", "/"),
        ("/\t/other.example", "/"),
        ("https://other.example", "/"),
    ];
    for (next, expected) in cases {
        let response =
            unauthenticated.post("/sign-in", &[("key", &app.merchant.key), ("next", next)]);
        assert_eq!(response.header("location"), Some(expected));
    }
    // The pre-authentication cookie never becomes a session (session fixation).
    unauthenticated.get("/").expect_status(303);
}

#[test]
fn sign_in_body_may_arrive_after_headers() {
    let app = App::start();
    let PageSession { client, cookie, token } = PageSession::new(&app);
    let form = format!("token={token}&key={}", app.merchant.key);
    let headers = [&*format!("Cookie: {cookie}"), &format!("Content-Length: {}", form.len())];
    let connection =
        RawHttpConnection::open(&app.server).send_head("POST /sign-in", &client, &headers);
    std::thread::sleep(std::time::Duration::from_millis(200));
    connection.send(form).read_response().expect_status(303);
}

#[test]
fn unknown_or_agent_api_key_cannot_sign_in() {
    let app = App::start();
    let session = PageSession::new(&app);
    session.post("/sign-in", &[("key", "df_wrong")]).expect_status(401);
    session.post("/sign-in", &[("key", &app.agent_a.key)]).expect_status(403);
    session.post("/sign-in", &[("key", &"k".repeat(10_000))]).expect_status(400);
    assert!(app.store.run_failing_command(&["key", "link", "agent-a"]).contains("agent's key"));
    assert!(app.store.run_failing_command(&["key", "link", "nobody"]).contains("no API key"));
    assert_eq!(app.store.connect_sql().count_rows("sign_ins"), 0);
}

#[test]
fn sign_in_link_survives_get_and_works_once() {
    let app = App::start();
    let (path, secret) = create_sign_in_link(&app, "merchant");
    for _ in 0..2 {
        assert_eq!(get_input_value(&app.server.create_client("").get(&path), "link"), secret);
    }
    let as_session =
        PageSession { cookie: format!("draftfence={secret}"), ..PageSession::new(&app) };
    as_session.get("/").expect_status(303);

    let mut statuses = run_in_parallel(4, |_| {
        PageSession::new(&app).post("/sign-in", &[("link", &secret)]).status
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [303, 401, 401, 401]);
    assert_contains_all(&app.server.create_client("").get(&path).text(), &["has been used"]);
    assert!(!app.server.read_log().contains(&secret));
}

#[test]
fn session_ends_on_sign_out_revocation_expiry_and_new_epoch() {
    let app = App::start();
    let signed_out = PageSession::sign_in(&app, &app.merchant);
    signed_out.post("/sign-out", &[]).expect_status(303);
    signed_out.get("/").expect_status(303);

    let revoked = PageSession::sign_in(&app, &app.analyst);
    app.admin.request("DELETE", "/v1/keys/analyst").send().expect_status(204);
    revoked.get("/").expect_status(303);

    let (earlier, (link, _)) =
        (PageSession::sign_in(&app, &app.merchant), create_sign_in_link(&app, "admin"));
    app.store.run_command(&["epoch", "new"]);
    earlier.get("/").expect_status(303);
    earlier.get(&link).expect_status(401);

    let expired = PageSession::sign_in(&app, &app.merchant);
    let expire_sessions = "UPDATE sign_ins SET expires_at = '2020-01-01T00:00:00.000000Z'";
    app.store.connect_sql().execute(expire_sessions).unwrap();
    expired.get("/").expect_status(303);
}

#[test]
fn forms_require_csrf_token_and_same_origin() {
    let app = App::start();
    let draft = app.create_draft();
    let page = get_page_path(&draft);
    let etag = read_etag(&app, &draft);
    let admin = PageSession::sign_in(&app, &app.admin);
    let approve = format!("approve.{}", draft.id);
    let fields =
        [("etag", &*etag), ("action", "approve"), (&approve, &etag), ("key", &app.admin.key)];
    let other_session_token = PageSession::sign_in(&app, &app.admin).token;
    let post_endpoints =
        draftfence::http::routes::list_endpoints().into_iter().filter(|endpoint| {
            endpoint.method == "POST"
                && !endpoint.path.starts_with("/v1")
                && endpoint.path != "/mcp"
        });
    let paths: Vec<_> =
        post_endpoints.map(|endpoint| endpoint.path.replace("{id}", &draft.id)).collect();
    assert!(paths.contains(&page) && paths.contains(&"/sign-in".to_owned()));
    for path in paths {
        for token in ["", &other_session_token] {
            let client = admin.client.clone();
            let cookie = admin.cookie.clone();
            PageSession { client, cookie, token: token.to_owned() }
                .post(&path, &fields)
                .expect_status(403);
        }
        admin
            .build_form_request(&path, &fields)
            .header("Sec-Fetch-Site", "same-site")
            .send()
            .expect_status(403);
    }
    assert_eq!(app.list_event_kinds(&draft), ["created"]);
    admin.post(&page, &fields).expect_status(303);
    // A session cookie does not authenticate API requests.
    admin.get("/v1/drafts").expect_error(401, "unauthenticated");
}

#[test]
fn analyst_is_read_only() {
    let app = App::start();
    let draft = app.create_draft();
    let page = get_page_path(&draft);
    let etag = read_etag(&app, &draft);
    let analyst = PageSession::sign_in(&app, &app.analyst);
    let html = analyst.read_page(&page) + &analyst.read_page("/?status=open");
    assert_contains_all(&html, &["AR-5381", "read only"]);
    for control in ["name=\"quantity.", "name=\"action\"", "name=\"approve.", "type=\"file\""] {
        assert!(!html.contains(control), "{control}");
    }
    analyst.post(&page, &[("etag", &etag), ("action", "approve")]).expect_status(403);
    analyst
        .post(&page, &[("etag", &etag), ("action", "save"), ("quantity.0", "9")])
        .expect_status(403);
    analyst.post("/", &[(&format!("approve.{}", draft.id), &etag)]).expect_status(403);
    analyst.post(&format!("{page}/deliveries"), &[]).expect_status(403);
    analyst.upload_csv(&draft, &etag, "sku,quantity\nA,1").expect_status(403);
    assert_eq!(app.list_event_kinds(&draft), ["created"]);
}

#[test]
fn other_tenants_draft_appears_on_no_page() {
    let app = App::start();
    let draft = app.create_draft();
    let event = cause_stale_save(&app, &draft, build_order(48), build_order(480));
    let page = get_page_path(&draft);
    let etag = read_etag(&app, &draft);
    let other_tenant = PageSession::sign_in(
        &app,
        &app.admin.create_api_key("other-tenant", "merchant", Some("globex")),
    );
    for suffix in ["", "/history", "/print", "/export", "/state"] {
        other_tenant.get(&format!("{page}{suffix}")).expect_status(404);
    }
    other_tenant.get(&format!("/activity/{}", event["id"])).expect_status(404);
    other_tenant.post(&page, &[("etag", &etag), ("action", "approve")]).expect_status(404);
    other_tenant.upload_csv(&draft, &etag, "sku,quantity\nA,1").expect_status(404);
    let bulk = other_tenant.post("/", &[(&format!("approve.{}", draft.id), &etag)]).text();
    let lists = ["/?status=open", "/activity?kind=all", "/activity?merchant=acme"];
    let number = get_string(&app.admin.read_draft(&draft)["number"]);
    for html in lists.map(|path| other_tenant.read_page(path)).into_iter().chain([bulk]) {
        for secret in ["Litware", &number, "agent-b", "class=\"count\">1<", "<rect"] {
            assert!(!html.contains(secret), "{secret} in {html}");
        }
    }
    assert_eq!(app.admin.read_draft(&draft)["status"], json!("open"));
}

#[test]
fn pages_and_errors_are_html_with_security_headers() {
    let app = App::start();
    let merchant = PageSession::sign_in(&app, &app.merchant);
    for (path, status) in [("/", 200), ("/sign-in", 200), ("/drafts/x", 404), ("/?q=%00", 400)] {
        let page = merchant.get(path);
        page.expect_status(status);
        assert_eq!(page.header("content-type"), Some("text/html; charset=utf-8"));
        assert_eq!(page.header("cache-control"), Some("no-store"));
        assert_eq!(page.header("referrer-policy"), Some("no-referrer"));
        let policy = page.header("content-security-policy").unwrap();
        assert_contains_all(
            policy,
            &["default-src 'none'", "frame-ancestors 'none'", "base-uri 'none'"],
        );
        assert!(!policy.contains("unsafe"));
    }
}

#[test]
fn cookie_is_http_only_and_secure_under_https() {
    let get_session_cookie = |app: &App| {
        let response = PageSession::new(app).post("/sign-in", &[("key", &app.merchant.key)]);
        response.header("set-cookie").unwrap().to_owned()
    };
    let http_cookie = get_session_cookie(&App::start());
    assert_contains_all(&http_cookie, &["HttpOnly", "SameSite=Lax"]);
    assert!(!http_cookie.contains("Secure"));
    let app = App::start_with(
        TestStore::new().with_settings("public_url = 'https://drafts.example.com'"),
    );
    assert_contains_all(&get_session_cookie(&app), &["__Host-draftfence=", "HttpOnly", "Secure"]);
    let link = app.store.run_command(&["key", "link", "merchant"]);
    assert!(link.starts_with("https://drafts.example.com/sign-in/"));
}

#[test]
fn multipart_form_has_the_same_limits() {
    let app = App::start();
    let session = PageSession::sign_in(&app, &app.merchant);
    session.post_multipart("/", &[("q", "bolts")]).expect_status(200);

    for (fields, cause) in
        [(vec![("q", "bol\0ts")], "contains NUL"), (vec![("q", ""); 80_001], "too many fields")]
    {
        let page = session.post_multipart("/", &fields);
        page.expect_status(400);
        assert_contains_all(&page.text(), &[cause]);
    }
}
