//! A binary uses only a store at its own schema version.

use serde_json::json;

use super::fixture::Fixture;
use crate::support::{App, TestStore, build_order};

const ADD_NEWER_VERSION: &str = "INSERT INTO __diesel_schema_migrations (version) VALUES ('9999')";
const NEWER_VERSION_MESSAGE: &str = "9999, which is from a newer draftfence";

#[test]
fn commands_reject_a_newer_schema_version() {
    let store = TestStore::new();
    store.run_command(&["migrate"]);
    store.connect_sql().execute(ADD_NEWER_VERSION).unwrap();
    let serve = ["serve", "--listen", "127.0.0.1:0"];
    for command in [&serve[..], &["migrate"], &["key", "list"], &["epoch", "new"]] {
        let error = store.run_failing_command(command);
        assert!(error.contains(NEWER_VERSION_MESSAGE), "{error}");
    }
    assert_eq!(
        (store.connect_sql().count_rows("api_keys"), store.connect_sql().count_rows("epochs")),
        (0, 1)
    );
}

#[test]
fn running_instance_stops_writing_after_newer_migration() {
    for migration in ["SELECT 1", "ALTER TABLE epochs RENAME TO renamed_epochs"] {
        let app = App::start();
        let grant = app.agent_a.acquire_lease(&app.create_draft());
        let mut sql = app.store.connect_sql();
        // Makes the next save use a connection that has just committed a write.
        app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);

        sql.execute(&format!("{ADD_NEWER_VERSION}; {migration}")).unwrap();

        for response in [
            app.agent_a.save_draft(&grant, build_order(3)),
            app.agent_a.post("/v1/drafts", json!({"content": build_order(1)})),
            app.admin.post("/v1/keys", json!({"name": "late", "role": "analyst"})),
            app.admin.get("/readyz"),
        ] {
            assert_eq!(response.expect_error(503, "unavailable")["may_have_taken_effect"], false);
            assert!(response.text().contains(NEWER_VERSION_MESSAGE), "{}", response.text());
        }
        assert_eq!(sql.count_rows("draft_revisions"), 2);
        assert!(app.server.read_log().contains(NEWER_VERSION_MESSAGE));
    }
}

#[test]
fn only_serve_and_migrate_upgrade_a_store() {
    let Fixture { store, .. } = Fixture::load_format_1();
    for command in [
        &["key", "list"][..],
        &["key", "create", "--name", "late", "--role", "analyst"],
        &["key", "revoke", "buyer"],
        &["key", "link", "buyer"],
        &["webhook", "list"],
        &["webhook", "remove", "erp"],
        &["epoch", "new"],
        &["verify"],
    ] {
        let error = store.run_failing_command(command);
        assert!(error.contains("run `draftfence migrate`"), "{command:?}: {error}");
    }
    assert_eq!(store.connect_sql().count_rows("__diesel_schema_migrations"), 1);

    store.run_command(&["migrate"]);

    assert!(store.run_command(&["key", "list"]).contains("buyer"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_migration_lock_timeout_is_explained() {
    let store = TestStore::postgres();
    let mut migrating_session = store.connect_sql();
    migrating_session.execute("BEGIN; SELECT pg_advisory_xact_lock(1685218932, 1)").unwrap();
    let error = store.run_failing_command(&["migrate"]);
    assert!(error.contains("Another process may be migrating it"), "{error}");
}

#[test]
fn every_table_has_a_primary_key() {
    let store = TestStore::new();
    store.run_command(&["migrate"]);
    let query = if store.is_postgres() {
        "SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
         AND oid NOT IN (SELECT conrelid FROM pg_constraint WHERE contype = 'p')"
    } else {
        "SELECT name FROM sqlite_schema AS tables WHERE type = 'table'
         AND NOT EXISTS (SELECT 1 FROM pragma_table_info(tables.name) WHERE pk > 0)"
    };
    assert_eq!(json!(store.connect_sql().query_rows(query)), json!([]));
}
