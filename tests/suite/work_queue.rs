//! `POST /v1/leases` distributes open drafts fairly, and takes over those whose lease has expired.

use std::{collections::BTreeSet, env, thread};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{
    App, Client, Draft, Grant, Response, TestStore, build_order, build_order_with_lines,
    get_string, run_in_parallel, wait_until,
};

fn claim_draft(agent: &Client, body: Value) -> Option<Grant> {
    let response = agent.post("/v1/leases", body);
    (response.status != 204).then(|| Grant::from(&response.expect_status(201)))
}

/// Claims drafts until the queue is empty, and returns their ids in order.
fn drain_queue(agent: &Client, body: Value) -> Vec<String> {
    std::iter::from_fn(|| claim_draft(agent, body.clone())).map(|grant| grant.draft.id).collect()
}

fn wait_for_expiry(app: &App, draft: &Draft) {
    let expires_at: DateTime<Utc> =
        get_string(&app.merchant.read_draft(draft)["lease"]["expires_at"]).parse().unwrap();
    thread::sleep((expires_at - Utc::now()).to_std().unwrap_or_default());
}

/// Claims a draft, and waits for the lease to expire without using it.
fn claim_and_crash(app: &App) -> Draft {
    let grant = claim_draft(&app.agent_a, json!({"ttl_seconds": 1})).expect("a draft is waiting");
    wait_for_expiry(app, &grant.draft);
    grant.draft
}

#[test]
fn claims_are_fifo_and_release_requeues_at_the_back() {
    let app = App::start();
    let [first, second, third] = [(); 3].map(|()| app.create_draft());

    let grant = claim_draft(&app.agent_a, json!({})).unwrap();
    assert_eq!(grant.draft.id, first.id);
    app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);
    app.agent_a.release_lease(&grant).expect_status(204);

    assert_eq!(drain_queue(&app.agent_b, json!({})), [second.id, third.id, first.id]);
}

#[test]
fn only_open_builtin_unleased_drafts_are_claimable() {
    let settings = "[[authorities]]\nname = 'outside'\nalgorithm = 'HS256'\nkey_file = 'key'";
    let secret = draftfence::domain::digest::generate_secret();
    let app = App::start_with(TestStore::new().with_settings(settings).with_file("key", secret));
    app.agent_a.create_draft(json!({"content": build_order(1), "authority": "outside"}));
    app.agent_a.create_draft(json!({"content": build_order(1), "lease": {}}));
    app.merchant.create_draft(json!({"content": build_order(1)}));
    let [leased, submitted, edited, declined, deleted, waiting] =
        [(); 6].map(|()| app.create_draft());
    app.agent_a.acquire_lease(&leased);
    app.agent_a.submit_draft(&app.agent_a.acquire_lease(&submitted)).expect_status(200);
    app.merchant.edit_draft(&edited, build_order(2)).expect_status(200);
    app.merchant.decide_draft(&declined, "decline").expect_status(200);
    app.merchant.build_if_match_request("DELETE", "", &deleted).send().expect_status(204);

    assert_eq!(drain_queue(&app.agent_b, json!({})), [waiting.id]);
    app.merchant.decide_draft(&submitted, "return").expect_status(200);
    assert_eq!(drain_queue(&app.agent_b, json!({})), [submitted.id]);
}

#[test]
fn claim_is_scoped_to_merchant() {
    let app = App::start();
    let unscoped_agent = app.admin.create_api_key("unscoped", "agent", None);
    let create = |merchant| {
        unscoped_agent.create_draft(json!({"content": build_order(1), "merchant": merchant})).id
    };
    let [globex, initech, acme] = ["globex", "initech", "acme"].map(create);

    app.agent_a.post("/v1/leases", json!({"merchant": "globex"})).expect_error(403, "forbidden");
    app.merchant.post("/v1/leases", json!({})).expect_error(403, "forbidden");
    assert_eq!(drain_queue(&app.agent_a, json!({})), [acme]);
    assert_eq!(drain_queue(&unscoped_agent, json!({"merchant": "initech"})), [initech]);
    assert_eq!(drain_queue(&unscoped_agent, json!({})), [globex]);
}

#[test]
fn extended_lease_is_skipped_until_it_expires() {
    let app = App::start();
    let draft = app.create_draft();
    let grant = app.agent_a.acquire_lease_with(&draft, json!({"ttl_seconds": 3}));
    wait_for_expiry(&app, &draft);
    app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);
    let extended = app.merchant.read_draft(&draft)["lease"]["expires_at"].clone();

    let successor = wait_until("the lease expires", || claim_draft(&app.agent_b, json!({})));

    let takeover = app.list_events(&draft).pop().unwrap();
    let parse_time = |value: &Value| get_string(value).parse::<DateTime<Utc>>().unwrap();
    assert_eq!((&takeover["kind"], &takeover["reason"]), (&json!("takeover"), &json!("expired")));
    assert!(parse_time(&takeover["occurred_at"]) >= parse_time(&extended));
    assert_eq!(successor.generation, grant.generation + 1);
    app.agent_a.save_draft(&grant, build_order(3)).expect_error(409, "stale_token");
}

#[test]
fn renewed_leases_at_queue_head_do_not_hide_waiting_draft() {
    let app = App::start();
    let acquire_short_lease =
        |_| app.agent_a.acquire_lease_with(&app.create_draft(), json!({"ttl_seconds": 1}));
    let grants: Vec<_> = (0..5).map(acquire_short_lease).collect();
    wait_for_expiry(&app, &grants[4].draft);
    for grant in &grants {
        app.agent_a
            .build_fenced_request("PUT", "/lease", grant)
            .json(json!({"ttl_seconds": 600}))
            .send()
            .expect_status(200);
    }
    let waiting = app.create_draft();

    assert_eq!(drain_queue(&app.agent_b, json!({})), [waiting.id]);
}

#[test]
fn waiting_drafts_stay_claimable_after_clock_steps_back() {
    let app = App::start();
    let [first, leased, second] = [(); 3].map(|()| app.create_draft());
    app.agent_a.acquire_lease(&leased);
    app.admin
        .create_draft(json!({"content": build_order_with_lines(json!([])), "merchant": "globex"}));

    // The stored times are now ahead of the clock, as they are after it steps back an hour.
    let future = (Utc::now() + TimeDelta::hours(1)).to_rfc3339_opts(SecondsFormat::Micros, true);
    app.store
        .connect_sql()
        .execute(&format!("UPDATE drafts SET claimable_at = '{future}'"))
        .unwrap();

    assert_eq!(drain_queue(&app.agent_b, json!({})), [first.id, second.id]);
}

#[test]
fn repeatedly_expiring_draft_does_not_starve_others() {
    let app = App::start();
    let ids = [(); 3].map(|()| app.create_draft().id);

    let claimed_ids = [(); 4].map(|()| claim_and_crash(&app).id);

    assert_eq!(claimed_ids, [0, 1, 2, 0].map(|index| ids[index].clone()));
}

#[test]
fn draft_is_stuck_after_five_expiries_until_returned() {
    let app = App::start();
    let draft = app.create_draft();
    let read_flags = || app.merchant.get("/v1/drafts").items()[0]["flags"].clone();
    for _ in 0..5 {
        assert_eq!(read_flags(), json!([]));
        claim_and_crash(&app);
    }

    assert!(claim_draft(&app.agent_b, json!({})).is_none());
    assert_eq!(read_flags(), json!(["stuck"]));
    app.merchant.request("DELETE", &draft.build_path("lease")).send().expect_status(204);
    assert!(
        claim_draft(&app.agent_b, json!({})).is_none(),
        "a revoke must not clear the stuck flag"
    );
    assert_eq!(read_flags(), json!(["stuck"]));

    app.merchant.decide_draft(&draft, "return").expect_status(200);
    assert_eq!(read_flags(), json!([]));
    claim_and_crash(&app);
    assert_eq!(drain_queue(&app.agent_b, json!({})), [draft.id]);
}

#[test]
fn claim_replays_while_its_grant_is_active() {
    let app = App::start();
    let send_claim =
        || app.agent_a.request("POST", "/v1/leases").header("Idempotency-Key", "k").send();
    send_claim().expect_status(204);
    let [first, second] = [(); 2].map(|()| app.create_draft());

    let responses = run_in_parallel(4, |_| send_claim());

    let tokens: BTreeSet<_> = responses
        .iter()
        .map(|response| get_string(&response.expect_status(201)["token"]))
        .collect();
    assert_eq!(
        (tokens.len(), responses.iter().filter(|response| response.is_replay()).count()),
        (1, 3)
    );
    assert_eq!(app.list_event_kinds(&first), ["created", "granted"]);
    app.agent_a.release_lease(&Grant::from(&responses[0].json)).expect_status(204);
    send_claim().expect_error(409, "grant_ended");
    assert_eq!(app.list_event_kinds(&second), ["created"]);
}

/// Set `TEST_QUEUE_DRAFTS=10000` for a long run.
#[test]
fn concurrent_agents_claim_each_draft_once() {
    const AGENT_COUNT: usize = 64;
    let draft_count: usize =
        env::var("TEST_QUEUE_DRAFTS").map_or(256, |count| count.parse().unwrap());
    let app = App::start();
    let second_instance = app.store.is_postgres().then(|| app.store.start_server());
    let agents = [
        app.agent_a.clone(),
        app.agent_b.for_server(second_instance.as_ref().unwrap_or(&app.server)),
    ];
    let send = |agent: &Client, path: &str, key: &str, token: &str, body: &Value| -> Response {
        wait_until("the server admits the request", || {
            let request = agent.request("POST", path).header("Idempotency-Key", key);
            let response = request.header("Fencing-Token", token).json(body.clone()).send();
            (response.status != 503).then_some(response)
        })
    };
    run_in_parallel(AGENT_COUNT, |agent| {
        for index in (agent..draft_count).step_by(AGENT_COUNT) {
            let body = json!({"content": build_order(1)});
            send(&agents[agent % 2], "/v1/drafts", &index.to_string(), "", &body)
                .expect_status(201);
        }
    });

    let claimed = run_in_parallel(AGENT_COUNT, |index| {
        let agent = &agents[index % 2];
        let mut ids = Vec::new();
        loop {
            let key = format!("{index}-{}", ids.len());
            let response =
                send(agent, "/v1/leases", &key, "", &json!({"holder": index.to_string()}));
            if response.status == 204 {
                return ids;
            }
            let grant = Grant::from(&response.expect_status(201));
            send(agent, &grant.draft.build_path("submit"), &key, &grant.token, &json!({}))
                .expect_status(200);
            ids.push(grant.draft.id);
        }
    });

    let claimed = claimed.concat();
    assert_eq!((claimed.len(), BTreeSet::from_iter(&claimed).len()), (draft_count, draft_count));
    let mut sql = app.store.connect_sql();
    assert_eq!(
        sql.count_rows("drafts WHERE status = 'submitted' AND high_water_generation = 1"),
        draft_count as u64
    );
    assert_eq!(sql.count_rows("audit_events WHERE kind IN ('takeover', 'rejection')"), 0);
}
