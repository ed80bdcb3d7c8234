//! Drafts whose generations come from an external authority.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use crate::support::{
    App, Draft, Grant, TestStore, assert_fields, build_order,
    cluster::{Daemon, find_free_port},
    get_string,
    issuer::{self, Issuer},
    wait_until,
};

#[path = "../../examples/etcd_authority.rs"]
#[expect(dead_code, reason = "its `main` is for the command line")]
mod etcd_authority;

/// A key pair made for these tests.
const PRIVATE_KEY: &str = "-----BEGIN PRIVATE KEY-----
MC4CAQAwBQYDK2VwBCIEIBAQSs5kVPIXY8InJbfzOau9fb9V8MQ9Fz5WE4Iyrato
-----END PRIVATE KEY-----
";
const PUBLIC_KEY: &str = "-----BEGIN PUBLIC KEY-----
MCowBQYDK2VwAyEAVcBfbJS3kDhhkdQWYJ1VA/aHp14q8lA1CkEDQ0RbqxU=
-----END PUBLIC KEY-----
";

/// Starts a server that trusts the authorities `scheduler` (HS256) and `workflow` (EdDSA).
fn start_app() -> App {
    let workflow = issuer::format_settings("workflow", "EdDSA", "workflow.pem");
    let store = Issuer::configure_store(TestStore::new()).with_file("workflow.pem", PUBLIC_KEY);
    App::start_with(store.with_settings(
        &(issuer::format_settings("scheduler", "HS256", "scheduler.key") + &workflow),
    ))
}

fn create_workflow_issuer() -> Issuer {
    let key = EncodingKey::from_ed_pem(PRIVATE_KEY.as_bytes()).unwrap();
    Issuer { name: "workflow", algorithm: Algorithm::EdDSA, key }
}

/// A draft under an external authority, and the claims to sign tokens for it in its initial epoch.
struct ExternalDraft {
    issuer: Issuer,
    draft: Draft,
    claims: Value,
}

impl ExternalDraft {
    fn new(app: &App, issuer: Issuer) -> Self {
        let new_draft = json!({"content": build_order(1), "authority": issuer.name});
        let draft = app.agent_a.post("/v1/drafts", new_draft).expect_status(201);
        let claims = json!({"iss": issuer.name, "draft": draft["id"], "epoch": draft["epoch"]});
        Self { issuer, draft: Draft::from(&draft), claims }
    }

    fn issue_grant(&self, holder: &str, generation: i64) -> Grant {
        self.issue_grant_with(holder, generation, json!({}))
    }

    fn issue_grant_with(&self, holder: &str, generation: i64, changes: Value) -> Grant {
        let mut claims = self.claims.as_object().unwrap().clone();
        let grant_claims =
            json!({"sub": holder, "gen": generation, "jti": format!("{holder}-{generation}")});
        claims.extend(
            [grant_claims, changes].iter().flat_map(|object| object.as_object().unwrap().clone()),
        );
        claims.retain(|_, value| !value.is_null());
        Grant { token: self.issuer.sign(&claims.into()), generation, draft: self.draft.clone() }
    }
}

#[test]
fn higher_generation_is_installed_on_first_use() {
    let app = start_app();
    for issuer in [Issuer::scheduler(), create_workflow_issuer()] {
        let external = ExternalDraft::new(&app, issuer);
        let grant_a = external.issue_grant("a", 41);
        let grant_b = external.issue_grant("b", 42);
        app.agent_a.save_draft(&grant_a, build_order(2)).expect_status(200);
        // B's token has been issued, but the store has not received it yet.
        app.agent_a.save_draft(&grant_a, build_order(3)).expect_status(200);

        assert_fields(
            &app.agent_b.renew_lease(&grant_b).expect_status(200),
            json!({"holder": "b", "generation": 42}),
        );

        app.agent_a.save_draft(&grant_a, build_order(480)).expect_error(409, "stale_token");
        assert_fields(
            &app.merchant.read_draft(&external.draft),
            json!({"revision": 3, "high_water_generation": 42}),
        );
        app.agent_b.submit_draft(&grant_b).expect_status(200);
        assert_eq!(
            app.list_event_kinds(&external.draft),
            [
                "created",
                "granted",
                "takeover/higher_generation",
                "rejection/stale_token",
                "submitted"
            ]
        );
        let takeover = json!({"holder": "b", "previous_holder": "a", "previous_generation": 41});
        assert_fields(&app.list_events(&external.draft)[2], takeover);
    }
    app.store.run_command(&["verify"]);
}

#[test]
fn stale_token_error_reports_high_water_generation() {
    let app = start_app();
    let external = ExternalDraft::new(&app, Issuer::scheduler());
    app.agent_a.renew_lease(&external.issue_grant("a", 40)).expect_status(200);

    let rejection = app
        .agent_b
        .save_draft(&external.issue_grant("b", 12), build_order(480))
        .expect_error(409, "stale_token");

    assert_fields(&rejection, json!({"generation": 12, "high_water_generation": 40}));
}

#[test]
fn generation_has_one_owner_and_ends_permanently() {
    let app = start_app();
    let external = ExternalDraft::new(&app, Issuer::scheduler());
    let grant_a = external.issue_grant("a", 7);
    app.agent_a.save_draft(&grant_a, build_order(2)).expect_status(200);
    let duplicates = [json!({"sub": "b"}), json!({"jti": "again"})]
        .map(|changes| external.issue_grant_with("a", 7, changes));

    for duplicate in &duplicates {
        app.agent_b.save_draft(duplicate, build_order(480)).expect_error(409, "generation_reused");
        app.agent_b.release_lease(duplicate).expect_error(409, "generation_reused");
    }
    app.agent_a.release_lease(&grant_a).expect_status(204);
    for grant in duplicates.iter().chain([&grant_a]) {
        app.agent_a.save_draft(grant, build_order(480)).expect_error(409, "grant_ended");
    }
    app.agent_a.save_draft(&external.issue_grant("a", 8), build_order(3)).expect_status(200);
}

#[test]
fn rejected_request_does_not_raise_high_water_generation() {
    let app = start_app();
    let external = ExternalDraft::new(&app, Issuer::scheduler());
    let grant_a = external.issue_grant("a", 1);
    let grant_b = external.issue_grant("b", 2);
    app.agent_a.renew_lease(&grant_a).expect_status(200);

    let save = app
        .agent_b
        .build_fenced_request("PUT", "", &grant_b)
        .header("If-Match", "9-0")
        .json(build_order(480));
    save.send().expect_error(412, "revision_mismatch");

    app.agent_a.save_draft(&grant_a, build_order(2)).expect_status(200);
}

#[test]
fn only_valid_tokens_from_the_drafts_authority_are_accepted() {
    let app = start_app();
    let external = ExternalDraft::new(&app, Issuer::scheduler());
    let other = ExternalDraft::new(&app, create_workflow_issuer());
    let builtin = app.agent_a.acquire_lease(&app.create_draft());
    let in_an_hour = chrono::Utc::now().timestamp() + 3600;
    let claim_changes = [
        json!({"exp": in_an_hour - 3605}),
        json!({"draft": other.draft.id}),
        json!({"iss": "nobody"}),
        json!({"iss": "builtin"}),
        json!({"gen": 0}),
        json!({"gen": 1_i64 << 53}),
        json!({"gen": 1.5}),
        json!({"jti": null}),
        json!({"epoch": null}),
        json!({"sub": "a\u{0}"}),
    ];
    let mut invalid_grants =
        Vec::from(claim_changes.map(|changes| external.issue_grant_with("a", 9, changes)));
    let with_draft = |draft: &Draft, grant| Grant { draft: draft.clone(), ..grant };
    invalid_grants.push(with_draft(
        &external.draft,
        other.issue_grant_with("a", 9, json!({"draft": external.draft.id})),
    ));
    invalid_grants.push(with_draft(
        &builtin.draft,
        external.issue_grant_with("a", 9, json!({"draft": builtin.draft.id})),
    ));
    // Algorithm confusion (the public key as an HS256 secret), and an unsigned token.
    let claims: Value =
        jsonwebtoken::dangerous::insecure_decode_claims(&other.issue_grant("a", 9).token).unwrap();
    let public_key = EncodingKey::from_secret(PUBLIC_KEY.as_bytes()).unwrap();
    let confused_token =
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &public_key).unwrap();
    let parts =
        [json!({"alg": "none"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    let tokens = [confused_token, parts.join(".") + "."];
    invalid_grants.extend(tokens.map(|token| Grant {
        token,
        generation: 9,
        draft: other.draft.clone(),
    }));

    for grant in &invalid_grants {
        app.agent_a.save_draft(grant, build_order(480)).expect_error(403, "invalid_token");
    }

    let highest_grant =
        external.issue_grant_with("a", (1 << 53) - 1, json!({"exp": in_an_hour, "scope": "any"}));
    app.agent_a.save_draft(&highest_grant, build_order(2)).expect_status(200);
    assert_eq!(app.merchant.read_draft(&other.draft)["high_water_generation"], 0);
}

#[track_caller]
fn assert_invalid_claim(app: &App, grant: &Grant, claim: &str) {
    let problem =
        app.agent_a.save_draft(grant, build_order(480)).expect_error(403, "invalid_token");
    assert!(get_string(&problem["detail"]).contains(&format!("`{claim}`")), "{claim}: {problem}");
}

#[test]
fn invalid_claim_or_critical_header_is_named_in_error() {
    let app = start_app();
    let external = ExternalDraft::new(&app, Issuer::scheduler());
    let now = chrono::Utc::now().timestamp();
    // The valid token has the same generation, so only the invalid claim can cause each rejection.
    let valid =
        external.issue_grant_with("a", 5, json!({"nbf": now - 5, "aud": ["erp", "draftfence"]}));
    app.agent_a.save_draft(&valid, build_order(2)).expect_status(200);

    for (claim, value) in [
        ("nbf", json!(now + 3600)),
        ("nbf", json!("now")),
        ("exp", json!(now - 5)),
        ("exp", json!("never")),
        ("aud", json!("billing")),
        ("aud", json!([])),
        ("aud", json!(7)),
        ("gen", json!("5")),
        ("sub", json!(7)),
        ("jti", Value::Null),
    ] {
        assert_invalid_claim(
            &app,
            &external.issue_grant_with("a", 5, json!({claim: value})),
            claim,
        );
    }
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(&valid.token).unwrap();
    let header = Header { crit: Some(vec!["unknown".to_owned()]), ..Header::new(Algorithm::HS256) };
    let token = jsonwebtoken::encode(&header, &claims, &external.issuer.key).unwrap();
    assert_invalid_claim(&app, &Grant { token, ..valid }, "crit");
}

#[test]
fn configured_audience_is_required() {
    let settings =
        issuer::format_settings("scheduler", "HS256", "scheduler.key") + "audience = 'prod'";
    let app = App::start_with(Issuer::configure_store(TestStore::new()).with_settings(&settings));
    let external = ExternalDraft::new(&app, Issuer::scheduler());
    let issue_for_audience = |aud: Value| external.issue_grant_with("a", 1, json!({"aud": aud}));

    for aud in [Value::Null, json!("draftfence"), json!(["staging"])] {
        assert_invalid_claim(&app, &issue_for_audience(aud), "aud");
    }
    for aud in [json!("prod"), json!(["staging", "prod"])] {
        app.agent_a.save_draft(&issue_for_audience(aud), build_order(2)).expect_status(200);
    }
}

#[test]
fn builtin_leases_are_rejected_on_external_drafts() {
    let app = start_app();
    let external = ExternalDraft::new(&app, Issuer::scheduler());
    let create = |new_draft| app.agent_a.post("/v1/drafts", new_draft);

    app.agent_a
        .post(&external.draft.build_path("lease"), json!({}))
        .expect_error(409, "outside_authority");
    app.agent_a.post("/v1/leases", json!({})).expect_status(204);
    create(json!({"content": build_order(1), "authority": "scheduler", "lease": {}}))
        .expect_error(409, "outside_authority");
    assert_eq!(
        create(json!({"content": build_order(1), "authority": "nobody"})).get_error_pointers(),
        ["/authority"]
    );
}

#[test]
fn new_epoch_requires_a_higher_generation() {
    let app = start_app();
    let external = ExternalDraft::new(&app, Issuer::scheduler());
    let builtin = app.create_draft();
    let high_generation = (1 << 53) - 10;
    app.agent_a.renew_lease(&external.issue_grant("a", high_generation)).expect_status(200);

    app.store.run_command(&["epoch", "new"]);

    let epoch = json!({"epoch": app.merchant.read_draft(&external.draft)["epoch"]});
    let save = |grant| app.agent_a.save_draft(&grant, build_order(2));
    save(external.issue_grant("a", high_generation + 1)).expect_error(409, "epoch_ended");
    save(external.issue_grant_with("a", high_generation, epoch.clone()))
        .expect_error(409, "grant_ended");
    save(external.issue_grant_with("a", high_generation + 1, epoch)).expect_status(200);
    assert_eq!(app.list_event_kinds(&external.draft).last().unwrap(), "takeover/new_epoch");
    // A very large external generation does not affect another draft's generations.
    assert!(app.agent_a.acquire_lease(&builtin).generation < 1 << 52);
}

#[test]
fn save_over_merchant_edit_requires_if_match() {
    let app = start_app();
    let external = ExternalDraft::new(&app, Issuer::scheduler());
    let early_grant = external.issue_grant("a", 5);
    let edited = app.merchant.edit_draft(&external.draft, build_order(12)).expect_status(200);
    app.agent_a.save_draft(&early_grant, build_order(480)).expect_error(409, "draft_not_open");
    app.merchant.decide_draft(&external.draft, "return").expect_status(200);

    app.agent_a.save_draft(&early_grant, build_order(480)).expect_error(428, "revision_required");

    let save = app.agent_a.build_fenced_request("PUT", "", &early_grant).json(build_order(13));
    save.header("If-Match", edited["etag"].as_str().unwrap()).send().expect_status(200);
    app.agent_a.save_draft(&early_grant, build_order(14)).expect_status(200);
}

fn capture_startup_error(store: &TestStore) -> String {
    let mut command = store.build_command(&["serve", "--listen", "127.0.0.1:0"]);
    let mut server = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The server prints a line if it starts, and closes stdout if it exits.
    BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    drop(server.kill());
    let output = server.wait_with_output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn missing_or_weak_signing_key_fails_startup() {
    let keys = [
        ("HS256", None, "No such file"),
        ("HS256", Some(""), "weak"),
        ("HS256", Some("0123456789abcdef\n"), "weak"),
        ("HS256", Some(&"a".repeat(64)), "weak"),
        ("HS256", Some(PUBLIC_KEY), "set algorithm = \"EdDSA\""),
        ("EdDSA", Some(issuer::SECRET), "Ed25519 public key"),
        ("EdDSA", Some(PRIVATE_KEY), "Ed25519 public key"),
    ];
    for (algorithm, key, cause) in keys {
        let mut store = TestStore::sqlite().with_settings(&issuer::format_settings(
            "scheduler",
            algorithm,
            "the.key",
        ));
        if let Some(key) = key {
            store = store.with_file("the.key", key);
        }

        let error = capture_startup_error(&store);

        assert!(
            ["scheduler", "the.key", cause].iter().all(|expected| error.contains(expected)),
            "{error}"
        );
        assert!(!store.path("store.db").exists());
    }
}

#[test]
#[ignore = "needs etcd"]
fn etcd_example_fences_the_stale_holder() {
    let app = start_app();
    let port = find_free_port();
    let [etcd, peer] = [port, find_free_port()].map(|port| format!("http://127.0.0.1:{port}"));
    let mut command = Command::new("etcd");
    command.arg("--data-dir").arg(app.store.path("etcd")).env("ETCD_UNSUPPORTED_ARCH", "arm64");
    command.args(["--listen-client-urls", &etcd, "--advertise-client-urls", &etcd]);
    command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    let _etcd =
        Daemon::start(command.args(["--initial-cluster", &format!("default={peer}")]), port);
    let check_health = || {
        reqwest::blocking::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()?
            .get(format!("{etcd}/health"))
            .send()?
            .error_for_status()
    };
    wait_until("etcd has a leader", || check_health().ok());

    let url = app.server.url();
    let key = app.agent_a.key.clone();
    let secret = app.store.path("scheduler.key");
    etcd_authority::run(&etcd_authority::Options { etcd, url, key, secret }).unwrap();

    let draft = Draft::from(&app.merchant.get("/v1/drafts").items()[0]);
    let history = ["created", "granted", "takeover/higher_generation", "rejection/stale_token"];
    assert_eq!(app.list_event_kinds(&draft), history);
    // etcd's revisions: 2 is A's key, 3 its expiry, and 4 is B's key.
    assert_fields(
        &app.merchant.read_draft(&draft),
        json!({"high_water_generation": 4, "total": "120.00"}),
    );
}
