//! All data in a format 1 store survives the upgrade.

use std::{collections::BTreeSet, fs, os::unix::fs::MetadataExt};

use serde_json::{Value, json};

use super::fixture::Fixture;
use crate::{
    pages::PageSession,
    support::{Draft, Grant, build_order, get_string, issuer::Issuer},
};

/// Asserts that `actual` contains `expected` recursively. It may have additional fields.
#[track_caller]
fn assert_contains(actual: &Value, expected: &Value, path: &str) {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, value) in fields {
                assert_contains(&actual[name], value, &format!("{path}/{name}"));
            }
        }
        (Value::Array(items), Value::Array(expected_items)) => {
            assert_eq!(items.len(), expected_items.len(), "{path}");
            for (item, expected_item) in items.iter().zip(expected_items) {
                assert_contains(item, expected_item, path);
            }
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

/// `table` and `column` are names in format 1.
fn find_current_column<'a>(table: &str, column: &'a str) -> &'a str {
    match (table, column) {
        ("receipts", "outcome") => "response",
        ("deliveries", "snapshot") => "payload",
        _ => column,
    }
}

#[test]
fn migration_keeps_every_row() {
    const TABLES: [&str; 11] = [
        "drafts",
        "draft_revisions",
        "draft_skus",
        "audit_events",
        "rejected_contents",
        "deliveries",
        "delivery_attempts",
        "receipts",
        "api_keys",
        "epochs",
        "epoch_secrets",
    ];
    let Fixture { store, .. } = Fixture::load_format_1();
    let load_rows = |table| store.connect_sql().query_rows(&format!("SELECT * FROM {table}"));
    let rows_before = TABLES.map(load_rows);

    store.run_command(&["migrate"]);

    for (table, expected_rows) in TABLES.into_iter().zip(rows_before) {
        assert!(!expected_rows.is_empty(), "the fixture has no rows in {table}");
        let rows = load_rows(if table == "receipts" { "idempotency_records" } else { table });
        for expected in expected_rows {
            // Loading a fixture is a restore, and the new epoch makes leased drafts claimable.
            let columns = expected.as_object().unwrap().iter();
            let columns = columns.filter(|(name, _)| *name != "claimable_at");
            let matches = |row: &Value| {
                columns.clone().all(|(name, value)| row[find_current_column(table, name)] == *value)
            };
            assert!(rows.iter().any(matches), "{table} lost {expected}");
        }
    }
    assert!(store.run_command(&["verify"]).contains("Checked 10 drafts"));
    assert_eq!(
        store.run_command(&["webhook", "list"]),
        "erp\t(all merchants)\nglobex-erp\tglobex\n"
    );
}

#[test]
fn migration_keeps_a_view_on_the_outbox() {
    let Fixture { store, .. } = Fixture::load_format_1();
    let create_view = "CREATE VIEW own_report AS SELECT type, snapshot FROM deliveries";
    store.connect_sql().execute(create_view).unwrap();

    store.run_command(&["migrate"]);

    assert_eq!(store.connect_sql().count_rows("own_report WHERE type = 'draft.approved'"), 4);
}

#[test]
fn reads_match_the_released_binary() {
    let fixture = Fixture::load_format_1();
    let server = fixture.store.start_server();
    let admin = fixture.create_client(&server, "admin");

    for (path, expected) in &fixture.manifest.reads {
        let mut expected = expected.clone();
        if expected.get("lease").is_some() {
            // The new epoch has ended the draft's lease.
            expected["lease"] = Value::Null;
            expected.as_object_mut().unwrap().remove("epoch");
        }
        assert_contains(&admin.get(path).expect_status(200), &expected, path);
    }
    for status in ["open", "submitted", "approved", "declined", "cancelled", "deleted"] {
        assert!(!admin.get(&format!("/v1/drafts?status={status}&sku=0017")).items().is_empty());
    }
    let revoked = fixture.create_client(&server, "revoked");
    revoked.get("/v1/drafts").expect_error(401, "unauthenticated");
}

#[test]
fn idempotency_records_replay_their_first_responses() {
    let fixture = Fixture::load_format_1();
    let server = fixture.store.start_server();

    for recorded in &fixture.manifest.idempotent_requests {
        let (header_name, header_value) = recorded.header.split_once(": ").unwrap();
        let response = fixture
            .create_client(&server, &recorded.key)
            .request(&recorded.method, &recorded.path)
            .header("Idempotency-Key", &recorded.idempotency_key)
            .header(header_name, header_value)
            .body("application/json", recorded.body.clone())
            .send();

        assert_contains(
            &response.expect_status(recorded.status),
            &recorded.response,
            &recorded.path,
        );
        assert!(response.is_replay(), "{} {}", recorded.method, recorded.path);
    }
}

#[test]
fn undelivered_webhooks_keep_their_ids() {
    let fixture = Fixture::load_format_1();
    let query = "SELECT webhook_id FROM deliveries WHERE webhook = 'erp' AND state <> 'done'";
    let rows = fixture.store.connect_sql().query_rows(query);
    let expected_ids: BTreeSet<_> = rows.iter().map(|row| get_string(&row["webhook_id"])).collect();

    let _server = fixture.store.start_server();

    let messages = fixture.erp.wait_for_requests(4);
    assert_eq!(
        messages.iter().map(|message| message.id().to_owned()).collect::<BTreeSet<_>>(),
        expected_ids
    );
    let globex_order = fixture.find_draft("approved-for-globex");
    assert_contains(
        &fixture.globex_erp.wait_for_requests(1)[0].json()["data"],
        globex_order,
        "data",
    );
}

#[test]
fn drafts_can_be_claimed_saved_and_approved() {
    let fixture = Fixture::load_format_1();
    let server = fixture.store.start_server();
    let [agent, buyer] = ["agent-a", "buyer"].map(|name| fixture.create_client(&server, name));

    let draft = Draft::from(fixture.find_draft("taken-over"));
    let old_grant = Grant { token: fixture.manifest.token.clone(), generation: 2, draft };
    agent.save_draft(&old_grant, build_order(1)).expect_error(409, "epoch_ended");

    for reference in ["waiting", "returned", "taken-over"] {
        let grant = Grant::from(&agent.post("/v1/leases", json!({})).expect_status(201));
        assert_eq!(grant.draft.id, fixture.find_draft(reference)["id"]);
        agent.save_draft(&grant, build_order(2)).expect_status(200);
        agent.submit_draft(&grant).expect_status(200);
        buyer.decide_draft(&grant.draft, "approve").expect_status(200);
    }

    let draft = Draft::from(fixture.find_draft("outside"));
    let epoch = agent.read_draft(&draft)["epoch"].clone();
    let save_as = |generation: i64| {
        let token = Issuer::scheduler().sign(&json!({
            "iss": "scheduler", "sub": "pod-3", "jti": "pod-3", "draft": draft.id, "epoch": epoch,
            "gen": generation,
        }));
        agent.save_draft(&Grant { token, generation, draft: draft.clone() }, build_order(3))
    };
    save_as(41).expect_error(409, "stale_token");
    save_as(43).expect_status(200);

    fixture.erp.wait_for_requests(4 + 3);
    fixture.store.run_command(&["verify"]);
}

#[test]
fn upgrade_after_clean_shutdown_keeps_tokens_and_sign_in_links() {
    let fixture = Fixture::load_format_1();
    simulate_clean_shutdown(&fixture);
    fixture.store.run_failing_command(&["key", "revoke", "buyer"]);

    let server = fixture.store.start_server();

    let draft = Draft::from(fixture.find_draft("taken-over"));
    let grant = Grant { token: fixture.manifest.token.clone(), generation: 2, draft };
    fixture.create_client(&server, "agent-b").save_draft(&grant, build_order(5)).expect_status(200);
    let link = [("link", fixture.manifest.sign_in_link.as_str())];
    PageSession::for_server(&server).post("/sign-in", &link).expect_status(303);
}

/// Writes format 1's clean-shutdown marker or server identity, which a copy of a store cannot
/// preserve.
fn simulate_clean_shutdown(Fixture { store, .. }: &Fixture) {
    if store.is_postgres() {
        let statement = "UPDATE epoch_witness SET server_started_at = pg_postmaster_start_time(),
            identity = (SELECT concat_ws('/', pg_database.oid, epochs.tableoid, epochs.xmin)
                        FROM epochs, pg_database WHERE datname = current_database())";
        return store.connect_sql().execute(statement).unwrap();
    }
    let file = fs::metadata(&store.database).unwrap();
    let inode = file.ino();
    let bytes = file.len();
    let marker =
        format!("inode {inode} bytes {bytes} changed {}.{:09}\n", file.ctime(), file.ctime_nsec());
    fs::write(store.path("store.db-seal"), marker).unwrap();
}
