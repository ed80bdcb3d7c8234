//! Saves: stored revisions, replays, durability, and behaviour under database errors.

use std::thread;

use serde_json::json;

use crate::support::{
    App, Grant, Response, TestStore, assert_fields, build_order, build_order_with_lines, wait_until,
};

/// Runs the PL/pgSQL `action` at the commit of each new revision that satisfies the SQL
/// `condition`.
fn create_revision_trigger(app: &App, condition: &str, action: &str) {
    let trigger = format!(
        "CREATE FUNCTION run_action() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN {action}; RETURN NEW; END $$;
         CREATE CONSTRAINT TRIGGER run_action AFTER INSERT ON draft_revisions INITIALLY DEFERRED
         FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION run_action()"
    );
    app.store.connect_sql().execute(&trigger).unwrap();
}

/// Saves repeatedly. Returns the number of accepted saves, and the first non-200 response.
fn save_until_rejected(app: &App, grant: &Grant) -> (u64, Response) {
    let mut responses = (0..20_000)
        .map(|accepted_count| (accepted_count, app.agent_a.save_draft(grant, build_order(2))));
    responses.find(|(_, response)| response.status != 200).expect("a rejected save")
}

#[test]
fn save_stores_and_replays_the_same_with_or_without_sku_changes() {
    let app = App::start();
    let other_sku = build_order_with_lines(json!([{"sku": "BA-8327", "quantity": 1}]));
    let drafts = [app.create_draft(), app.agent_a.create_draft(json!({"content": other_sku}))];

    let [same_skus, changed_skus] = drafts.map(|draft| {
        let grant = app.agent_a.acquire_lease_with(&draft, json!({"holder": "run-7"}));
        let put =
            || app.agent_a.build_fenced_request("PUT", "", &grant).header("Idempotency-Key", "k1");
        let first = put().json(build_order(48)).send();
        let replay = put().json(build_order(48)).send();
        assert!(replay.is_replay());
        assert_eq!(replay.expect_status(200), first.expect_status(200));
        assert_eq!(first.json["etag"], app.merchant.read_draft(&draft)["etag"]);
        app.store.connect_sql().query_rows(&format!(
            "SELECT revision, etag, generation, holder, actor, currency, total, content
             FROM draft_revisions WHERE draft_id = '{}' AND revision > 1",
            draft.id
        ))
    });

    assert_eq!(same_skus, changed_skus);
    assert_fields(&same_skus[0], json!({"revision": 2, "holder": "run-7", "actor": "agent-a"}));
}

#[test]
fn no_save_commits_after_a_new_epoch() {
    let app = App::start();
    let draft = app.create_draft();
    let mut sql = app.store.connect_sql();
    for _ in 0..5 {
        let grant = app.agent_a.acquire_lease(&draft);
        let grant_revisions = format!("draft_revisions WHERE generation = {}", grant.generation);

        let (accepted_count, rejection) = thread::scope(|scope| {
            let saves = scope.spawn(|| save_until_rejected(&app, &grant));
            wait_until("the agent has saved 4 revisions", || {
                (sql.count_rows(&grant_revisions) > 3).then_some(())
            });
            app.store.run_command(&["epoch", "new"]);
            saves.join().unwrap()
        });

        rejection.expect_error(409, "epoch_ended");
        let before_new_epoch =
            format!("{grant_revisions} AND created_at < (SELECT max(started_at) FROM epochs)");
        assert_eq!(sql.count_rows(&before_new_epoch), accepted_count);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_save_overrides_database_durability_settings() {
    let mut app = App::start_with(TestStore::postgres());
    let mut sql = app.store.connect_sql();
    let weaken_settings = "DO $$ BEGIN
        EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database());
        EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable',
                       current_database());
        END $$;
        CREATE TABLE observed_settings (sync text, isolation text)";
    sql.execute(weaken_settings).unwrap();
    let record_settings = "INSERT INTO observed_settings VALUES
        (current_setting('synchronous_commit'), current_setting('transaction_isolation'))";
    create_revision_trigger(&app, "NEW.revision > 1", record_settings);
    app.server.stop();
    app.server.restart();
    let grant = app.agent_a.acquire_lease(&app.create_draft());

    for _ in 0..20 {
        app.agent_a.save_draft(&grant, build_order(2)).expect_status(200);
    }

    let observed = sql.query_rows("SELECT DISTINCT * FROM observed_settings");
    assert_eq!(observed, [json!({"sync": "on", "isolation": "read committed"})]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_save_with_lost_session_may_have_taken_effect() {
    let app = App::start_with(TestStore::postgres());
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    let terminate_session = "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(1)";
    create_revision_trigger(&app, "NEW.revision > 5", terminate_session);

    let (accepted_count, rejection) = save_until_rejected(&app, &grant);

    assert_eq!(rejection.expect_error(503, "unavailable")["may_have_taken_effect"], true);
    assert_eq!(app.store.connect_sql().count_rows("draft_revisions"), 1 + accepted_count);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_startup_waits_for_migration_lock() {
    let app = App::start_with(TestStore::postgres());
    let mut migration = app.store.connect_sql();
    let mut sql = app.store.connect_sql();
    migration.execute("BEGIN; LOCK TABLE __diesel_schema_migrations").unwrap();
    let waiting_sessions = "pg_stat_activity WHERE datname = current_database()
        AND wait_event_type = 'Lock' AND query_start < clock_timestamp() - interval '200ms'";

    thread::scope(|scope| {
        scope.spawn(|| app.store.run_command(&["migrate"]));
        wait_until("`migrate` waits for the lock", || {
            (sql.count_rows(waiting_sessions) == 1).then_some(())
        });
        migration.execute("COMMIT").unwrap();
    });
}
