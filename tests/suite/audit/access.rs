//! What a user with direct SQL access can read and modify.

use std::fs;

use crate::support::{App, SqlConnection, TestStore, build_order, get_string};

const PUBLIC_RELATIONS: [&str; 11] = [
    "audit_events",
    "deliveries",
    "delivery_attempts",
    "draft_revisions",
    "draft_skus",
    "draft_timeline",
    "drafts",
    "epochs",
    "rejected_contents",
    "rejections",
    "takeovers",
];

fn add_rejection(app: App) -> App {
    let stale = app.agent_a.acquire_lease(&app.create_draft());
    let request = app.agent_b.build_fenced_request("PUT", "", &app.agent_b.take_over_lease(&stale));
    request.header("Idempotency-Key", "k1").json(build_order(48)).send().expect_status(200);
    app.agent_a.save_draft(&stale, build_order(480)).expect_status(409);
    app
}

fn query_sorted_names(sql: &mut SqlConnection, query: &str) -> Vec<String> {
    let mut names: Vec<_> =
        sql.query_rows(query).iter().map(|row| get_string(&row["name"])).collect();
    names.sort();
    names
}

#[test]
fn audit_events_are_append_only() {
    let app = add_rejection(App::start());
    let mut sql = app.store.connect_sql();
    let before = sql.query_rows("SELECT * FROM audit_events ORDER BY id");
    let row =
        "INTO audit_events (id, occurred_at, epoch, kind) VALUES (2, '2027-01-04', 'e', 'created')";
    let engine_specific =
        if app.store.is_postgres() { "TRUNCATE audit_events" } else { &format!("REPLACE {row}") };

    for statement in [
        "UPDATE audit_events SET actor = 'nobody'",
        "DELETE FROM audit_events WHERE id = 2",
        "DELETE FROM audit_events",
        &format!("INSERT {row} ON CONFLICT (id) DO UPDATE SET actor = 'nobody'"),
        engine_specific,
    ] {
        let error = sql.execute(statement).unwrap_err().to_string();
        assert!(error.contains("append-only"), "{statement}: {error}");
    }

    assert_eq!(sql.query_rows("SELECT * FROM audit_events ORDER BY id"), before);
}

#[test]
fn revisions_are_append_only() {
    let app = add_rejection(App::start());
    let mut sql = app.store.connect_sql();
    let select_all = "SELECT * FROM draft_revisions ORDER BY revision";
    let before = sql.query_rows(select_all);
    let build_replace = |rowid, revision| {
        let copied_columns = "draft_id, etag, actor, currency, total, created_at";
        format!(
            "REPLACE INTO draft_revisions (rowid, revision, content, {copied_columns})
             SELECT {rowid}, {revision}, '{{}}', {copied_columns} FROM draft_revisions"
        )
    };
    let engine_specific = match app.store.is_postgres() {
        true => vec!["TRUNCATE draft_revisions".to_owned()],
        false => vec![build_replace("NULL", "revision"), build_replace("rowid", "revision + 100")],
    };

    let shared = ["UPDATE draft_revisions SET content = '{}'", "DELETE FROM draft_revisions"];
    for statement in engine_specific.iter().map(String::as_str).chain(shared) {
        let error = sql.execute(statement).unwrap_err().to_string();
        assert!(error.contains("append-only"), "{statement}: {error}");
    }

    assert_eq!(sql.query_rows(select_all), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_analyst_role_reads_only_public_relations() {
    let app = add_rejection(App::start_with(TestStore::postgres()));
    // Roles are server-wide, so this one has a unique name and its transaction is rolled back.
    let role = format!("analyst_{}", uuid::Uuid::now_v7().simple());
    let script =
        include_str!("../../../config/analyst-role.sql").replace("draftfence_analyst", &role);
    let mut sql = app.store.connect_sql();
    sql.execute(&format!("BEGIN; {script}; {script}; SET ROLE {role}")).unwrap();
    let mut list_granted_relations = |privileges: &str| {
        let query = format!(
            "SELECT relname AS name FROM pg_class WHERE relkind IN ('r', 'v')
             AND relnamespace = 'public'::regnamespace AND has_table_privilege(oid, '{privileges}')"
        );
        query_sorted_names(&mut sql, &query)
    };

    assert_eq!(list_granted_relations("SELECT"), PUBLIC_RELATIONS);
    assert_eq!(list_granted_relations("INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER"), [""; 0]);
    assert_eq!((sql.count_rows("rejections"), sql.count_rows("draft_timeline")), (1, 5));
    let error = sql.execute("SELECT * FROM epoch_secrets").unwrap_err();
    assert!(error.to_string().contains("permission denied"));
}

#[test]
fn backup_without_secrets_omits_them_and_cannot_be_served() {
    let app = add_rejection(App::start_with(TestStore::sqlite()));
    app.store.run_command(&["backup", "full.db"]);
    app.store.run_command(&["backup", "analysts.db", "--without-secrets"]);
    let secrets = app.store.connect_sql().query_rows(
        "SELECT hex(secret) AS bytes FROM epoch_secrets UNION SELECT hex(secret_hash) FROM api_keys
         UNION SELECT hex(fingerprint) FROM idempotency_records",
    );
    let count_secrets_in = |name| {
        let file = fs::read(app.store.path(name)).unwrap();
        let file: String = file.iter().map(|byte| format!("{byte:02X}")).collect();
        secrets.iter().filter(|secret| file.contains(&get_string(&secret["bytes"]))).count()
    };

    assert_eq!((count_secrets_in("full.db"), count_secrets_in("analysts.db")), (7, 0));
    let copy = TestStore::from_database(app.store.path("analysts.db").to_str().unwrap());
    let list_relations =
        "SELECT DISTINCT tbl_name AS name FROM sqlite_schema WHERE tbl_name NOT GLOB '__*'";
    assert_eq!(query_sorted_names(&mut copy.connect_sql(), list_relations), PUBLIC_RELATIONS);
    for name in PUBLIC_RELATIONS {
        let query = format!("SELECT * FROM {name} ORDER BY 1, 2, 3");
        assert_eq!(
            copy.connect_sql().query_rows(&query),
            app.store.connect_sql().query_rows(&query),
            "{name}"
        );
    }
    assert!(
        copy.run_failing_command(&["serve", "--listen", "127.0.0.1:0"])
            .contains("--without-secrets")
    );
}
