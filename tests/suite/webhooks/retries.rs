//! Receivers that fail, hang or redirect.

use std::{collections::HashSet, time::Duration};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{
    approve_new_draft,
    receiver::{MockResponse::*, Receiver},
    start_app, wait_for_delivery_state, wait_for_outcomes,
};
use crate::support::{App, Client, Draft, assert_fields, get_string, wait_until};

fn read_backlog_seconds(app: &App) -> u64 {
    let metrics = app.admin.get("/metrics").text();
    let mut values = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("draftfence_oldest_undelivered_seconds "));
    values.next().unwrap().parse().unwrap()
}

/// Returns the ids of the drafts with failed deliveries that are visible to `client`.
fn list_failed_draft_ids(app: &App, client: &Client) -> Vec<String> {
    let service = app.store.open_for_reading();
    actix_web::rt::System::new().block_on(async {
        let context = client.authenticate_on(&service).await.unwrap();
        service
            .list_failed_deliveries(&context)
            .await
            .unwrap()
            .into_iter()
            .map(|delivery| delivery.draft_id.to_string())
            .collect()
    })
}

#[test]
fn timeout_redelivers_the_same_message() {
    let erp = Receiver::start(&[Hang, Status(200)]);
    let app = start_app(&erp.format_settings("erp"));

    let draft = approve_new_draft(&app);

    assert_eq!(wait_for_outcomes(&app, &draft), ["unknown", "delivered"]);
    let [first, second] = &erp.list_requests()[..] else { panic!("expected exactly two requests") };
    assert_eq!((first.id(), &first.body), (second.id(), &second.body));
    assert_ne!(first.headers["webhook-timestamp"], second.headers["webhook-timestamp"]);
    assert_eq!(app.list_event_kinds(&draft)[2..], ["delivery_failed/unknown", "delivered"]);
}

#[test]
fn response_after_12_seconds_is_delivered_once() {
    let erp = Receiver::start(&[Delay(Duration::from_secs(12)), Status(200)]);
    let app = start_app(&erp.format_settings("erp"));

    let draft = approve_new_draft(&app);

    let log = wait_for_delivery_state("sending", &app, &draft);
    let claim_ttl = parse_time(&log["deliveries"][0]["next_attempt_at"])
        - parse_time(&log["items"][0]["started_at"]);
    assert!(claim_ttl.num_seconds() >= 4 + 30 + 4, "the claim lasts {claim_ttl}");
    assert_eq!(wait_for_outcomes(&app, &draft), ["delivered"]);
}

fn parse_time(value: &Value) -> DateTime<Utc> {
    get_string(value).parse().unwrap()
}

/// Waits for the first attempt to fail, and returns the seconds from then until the next.
fn measure_retry_delay(app: &App, draft: &Draft) -> f64 {
    let log = wait_until("the first attempt fails", || {
        let log = app.admin.get(&draft.build_path("deliveries")).expect_status(200);
        (log["deliveries"][0]["failures"] != 0).then_some(log)
    });
    let delivery = &log["deliveries"][0];
    (parse_time(&delivery["next_attempt_at"]) - parse_time(&delivery["failing_since"]))
        .as_seconds_f64()
}

#[test]
fn retry_after_sets_delay_up_to_a_day_with_jitter() {
    const SECONDS_PER_DAY: f64 = 86_400.0;
    let erp = Receiver::start(&[Status(200)]);
    let app = start_app(&erp.format_settings("erp"));
    for (header, expected_seconds) in [
        ("120", 120.0),
        ("Fri, 31 Dec 2100 23:59:59 GMT", SECONDS_PER_DAY),
        ("99999999999", SECONDS_PER_DAY),
    ] {
        erp.set_responses(&[RetryAfter(header)]);

        let delays = [(); 3].map(|()| measure_retry_delay(&app, &approve_new_draft(&app)));

        let expected_range = expected_seconds..=expected_seconds * 1.2;
        assert!(delays.iter().all(|delay| expected_range.contains(delay)), "{header}: {delays:?}");
        assert_eq!(HashSet::from(delays.map(f64::to_bits)).len(), 3, "no jitter in {delays:?}");
    }
    assert_eq!(erp.list_requests().len(), 9);
}

#[test]
fn status_410_fails_delivery_until_admin_retry() {
    let erp = Receiver::start(&[Status(410), Status(200)]);
    let app = start_app(&erp.format_settings("erp"));
    let draft = approve_new_draft(&app);

    let log = wait_for_delivery_state("failed", &app, &draft);

    assert_fields(&log["deliveries"][0], json!({"attempts": 1, "next_attempt_at": null}));
    app.admin.request("POST", &draft.build_path("deliveries")).send().expect_status(200);
    assert_eq!(wait_for_outcomes(&app, &draft), ["refused", "delivered"]);
}

#[test]
fn redirect_fails_the_attempt_and_is_not_followed() {
    let erp = Receiver::start(&[Status(301), Status(307), Status(200)]);
    let app = start_app(&erp.format_settings("erp"));

    let draft = approve_new_draft(&app);

    assert_eq!(wait_for_outcomes(&app, &draft), ["refused", "refused", "delivered"]);
    assert_eq!(erp.list_requests().len(), 3);
    let first = app.merchant.get(&draft.build_path("deliveries?limit=1")).expect_status(200);
    assert_fields(&first["items"][0], json!({"http_status": 301, "attempt": 1, "webhook": "erp"}));
    let next_page_path =
        draft.build_path(&format!("deliveries?cursor={}", first["next_cursor"].as_str().unwrap()));
    assert_eq!(app.merchant.get(&next_page_path).items().len(), 2);
}

#[test]
fn cancellation_is_delivered_after_its_approval() {
    let erp = Receiver::start(&[Status(500), Disconnect, Status(200)]);
    let app = start_app(&erp.format_settings("erp"));

    let draft = approve_new_draft(&app);
    app.merchant.decide_draft(&draft, "cancel").expect_status(200);

    assert_eq!(wait_for_outcomes(&app, &draft), ["refused", "unknown", "delivered", "delivered"]);
    let statuses: Vec<_> = erp
        .list_requests()
        .iter()
        .map(|request| request.json()["data"]["status"].clone())
        .collect();
    assert_eq!(statuses, ["approved", "approved", "approved", "cancelled"]);
}

#[test]
fn exhausted_delivery_requires_admin_retry() {
    let erp = Receiver::start(&[Status(503)]);
    let app = start_app(&erp.format_settings("erp"));
    let draft = approve_new_draft(&app);
    app.merchant.decide_draft(&draft, "cancel").expect_status(200);
    erp.wait_for_requests(1);
    let mut sql = app.store.connect_sql();
    let backdate_failures =
        "UPDATE deliveries SET failures = 40, failing_since = '2020-01-01T00:00:00.000000Z',
               queued_at = '2020-01-01T00:00:00.000000Z' WHERE type = 'draft.approved'";
    wait_until("the delivery is marked failed", || {
        sql.execute(backdate_failures).unwrap();
        (sql.count_rows("deliveries WHERE state = 'failed'") == 1).then_some(())
    });
    wait_until("the backlog gauge rises", || {
        (read_backlog_seconds(&app) > 4 * 86_400).then_some(())
    });
    assert!(erp.list_requests().iter().all(|message| message.json()["type"] == "draft.approved"));

    erp.set_responses(&[Status(200)]);
    app.merchant
        .request("POST", &draft.build_path("deliveries"))
        .send()
        .expect_error(403, "forbidden");
    let other_tenant = app.admin.create_api_key("other-tenant", "admin", Some("globex"));
    other_tenant
        .request("POST", &draft.build_path("deliveries"))
        .send()
        .expect_error(404, "not_found");
    other_tenant.get(&draft.build_path("deliveries")).expect_error(404, "not_found");
    assert_eq!(list_failed_draft_ids(&app, &app.merchant), std::slice::from_ref(&draft.id));
    assert!(list_failed_draft_ids(&app, &other_tenant).is_empty());
    app.admin.request("POST", &draft.build_path("deliveries")).send().expect_status(200);

    wait_for_delivery_state("done", &app, &draft);
    assert!(list_failed_draft_ids(&app, &app.merchant).is_empty());
    wait_until("the backlog gauge is 0", || (read_backlog_seconds(&app) == 0).then_some(()));
}

#[test]
fn retry_after_success_resends_the_last_message_once() {
    let erp = Receiver::start(&[Status(200)]);
    let app = start_app(&erp.format_settings("erp"));
    let draft = approve_new_draft(&app);
    app.merchant.decide_draft(&draft, "cancel").expect_status(200);
    wait_for_delivery_state("done", &app, &draft);
    let retry = || {
        app.admin
            .request("POST", &draft.build_path("deliveries"))
            .header("Idempotency-Key", "k1")
            .send()
    };

    let first = retry().expect_status(200);
    wait_for_delivery_state("done", &app, &draft);
    let replay = retry();

    assert!(replay.is_replay() && replay.expect_status(200) == first);
    assert_eq!(wait_for_outcomes(&app, &draft).len(), 3);
    let received = erp.list_requests();
    assert_eq!((received[2].id(), &received[2].body), (received[1].id(), &received[1].body));
    let unapproved = app.admin.request("POST", &app.create_draft().build_path("deliveries"));
    unapproved.send().expect_error(409, "draft_not_open");
}
