//! One API key's sign-ins are limited in rate and in number.

use crate::{
    pages::PageSession,
    support::{App, Client, Response, run_in_parallel},
};

fn sign_in(app: &App, client: &Client) -> Response {
    PageSession::new(app).post("/sign-in", &[("key", &client.key)])
}

#[test]
fn sign_in_rate_limit_applies_per_api_key() {
    let app = App::start();

    let responses = run_in_parallel(100, |_| sign_in(&app, &app.analyst));

    let limited: Vec<_> = responses.iter().filter(|response| response.status == 429).collect();
    assert_eq!(limited.len(), 40);
    assert!(limited[0].header("retry-after").is_some() && limited[0].text().contains("60 times"));
    assert!(app.store.connect_sql().count_rows("sign_ins") <= 60);
    sign_in(&app, &app.merchant).expect_status(303);
    app.analyst.get("/v1/drafts").expect_status(200);
}

#[test]
fn session_limit_evicts_the_oldest_of_200() {
    let mut app = App::start();
    let start_session =
        |app: &App, client| PageSession::new(app).with_session_cookie(&sign_in(app, client));
    let merchant = app.merchant.clone();
    let analyst = app.analyst.clone();
    let [other_key, oldest, second] =
        [&merchant, &analyst, &analyst].map(|client| start_session(&app, client));

    for count in [50, 50, 50, 49] {
        // The rate limit is in memory, so a restart resets it.
        app.server.stop();
        app.server.restart();
        for _ in 0..count {
            sign_in(&app, &analyst).expect_status(303);
        }
    }

    assert_eq!(app.store.connect_sql().count_rows("sign_ins"), 1 + 200);
    assert_eq!([other_key, oldest, second].map(|session| session.get("/").status), [200, 303, 200]);
}
