//! PostgreSQL restarts, crashes, fails over and is restored while the instance keeps running.

use super::{acquire_and_save, assert_epoch_continues, assert_epoch_ended};
use crate::support::{
    App, Grant, TestStore, build_order,
    cluster::{Cluster, capture_stdout, find_free_port},
    wait_until,
};

fn with_cluster(test: impl FnOnce(Cluster, &App, Grant)) {
    let cluster = Cluster::start();
    let app = App::start_with(cluster.create_store());
    let grant = acquire_and_save(&app, &app.create_draft());
    test(cluster, &app, grant);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn restart_ends_the_epoch_but_maintenance_does_not() {
    with_cluster(|cluster, app, grant| {
        for maintenance in
            ["VACUUM FREEZE", "VACUUM FULL", "REINDEX DATABASE postgres", "CHECKPOINT"]
        {
            cluster.connect_sql().execute(maintenance).unwrap();
        }
        let terminate_sessions = "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
                            WHERE application_name = 'draftfence'";
        cluster.connect_sql().execute(terminate_sessions).unwrap();
        assert_epoch_continues(app, &grant);

        cluster.stop();
        cluster.restart();

        app.server.wait_until_ready();
        assert_epoch_ended(app, &grant, "database_restarted");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn backend_crash_ends_the_epoch() {
    with_cluster(|cluster, app, grant| {
        let mut killed_session = cluster.connect_sql();
        let pid = killed_session.query_rows("SELECT pg_backend_pid() AS pid")[0]["pid"].to_string();

        // The postmaster survives, so its start time does not indicate the crash recovery.
        cluster.send_signal("KILL", &[pid]);

        let has_recovered = || app.server.read_log().contains("PostgreSQL crashed").then_some(());
        wait_until("a new epoch starts without a request", has_recovered);
        assert_epoch_ended(app, &grant, "database_recovered");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn promoted_standby_rejects_replicated_and_lost_grants() {
    let primary = Cluster::start();
    let standby_port = find_free_port();
    let hosts = format!("127.0.0.1:{standby_port},127.0.0.1:{}", primary.port);
    let app =
        App::start_with(TestStore::from_database(&format!("postgres://postgres@{hosts}/postgres")));
    let superseded = acquire_and_save(&app, &app.create_draft());
    let standby = primary.start_lagging_standby(standby_port);
    let lost_grant = app.agent_a.take_over_lease(&superseded);

    primary.crash();
    standby.promote();

    app.server.wait_until_ready();
    assert_eq!(app.merchant.read_draft(&lost_grant.draft)["high_water_generation"], 1);
    app.agent_a.save_draft(&superseded, build_order(480)).expect_error(409, "epoch_ended");
    assert_epoch_ended(&app, &lost_grant, "database_recovered");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn planned_switchover_loses_no_acknowledged_write() {
    for target in ["SYSTEM", "DATABASE postgres"] {
        let primary = Cluster::start();
        let standby_port = find_free_port();
        let hosts = format!("127.0.0.1:{},127.0.0.1:{standby_port}", primary.port);
        let app = App::start_with(TestStore::from_database(&format!(
            "postgres://postgres@{hosts}/postgres"
        )));
        let grant = acquire_and_save(&app, &app.create_draft());
        let standby = primary.start_lagging_standby(standby_port);
        let mut sql = primary.connect_sql();
        // Makes the next save use a connection that has just committed a write.
        app.agent_a.renew_lease(&grant).expect_status(200);

        sql.execute(&format!("ALTER {target} SET default_transaction_read_only = on")).unwrap();
        if target == "SYSTEM" {
            sql.execute("SELECT pg_reload_conf()").unwrap();
            // Sessions receive the reload signal asynchronously.
            sql.execute("SELECT pg_sleep(0.5)").unwrap();
        }

        app.agent_a.save_draft(&grant, build_order(480)).expect_error(503, "unavailable");
        standby.promote();
        app.server.wait_until_ready();
        assert_epoch_ended(&app, &grant, "database_recovered");
        assert_eq!(
            [
                sql.count_rows("draft_revisions"),
                standby.connect_sql().count_rows("draft_revisions")
            ],
            [2, 3]
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn base_backup_restore_ends_the_epoch() {
    with_cluster(|cluster, app, superseded| {
        let backup = cluster.create_base_backup(cluster.port, &[]);
        let lost_grant = app.agent_a.take_over_lease(&superseded);

        drop(cluster);
        backup.restart();

        app.server.wait_until_ready();
        app.agent_a.save_draft(&superseded, build_order(480)).expect_error(409, "epoch_ended");
        assert_epoch_ended(app, &lost_grant, "database_recovered");
    });
}

fn create_dump(cluster: &Cluster) {
    capture_stdout(cluster.build_command("pg_dump").args(["-Fc", "-f", "dump", &cluster.url()]));
}

fn restore_dump(cluster: &Cluster, option: &str) {
    capture_stdout(cluster.build_command("pg_restore").args([
        "-d",
        &cluster.url(),
        "-e",
        option,
        "dump",
    ]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn dump_restore_ends_the_epoch() {
    with_cluster(|cluster, app, superseded| {
        create_dump(&cluster);
        let lost_grant = app.agent_a.take_over_lease(&superseded);

        restore_dump(&cluster, "--clean");

        app.server.wait_until_ready();
        app.agent_a.save_draft(&superseded, build_order(480)).expect_error(409, "epoch_ended");
        assert_epoch_ended(app, &lost_grant, "database_restored");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn partial_dump_restore_rejects_writes() {
    with_cluster(|cluster, app, superseded| {
        create_dump(&cluster);
        let lost_grant = app.agent_a.take_over_lease(&superseded);
        cluster.connect_sql().execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public").unwrap();

        for section in ["--section=pre-data", "--section=data"] {
            restore_dump(&cluster, section);
            app.agent_a.save_draft(&superseded, build_order(480)).expect_error(503, "unavailable");
        }
        restore_dump(&cluster, "--section=post-data");

        app.server.wait_until_ready();
        assert_epoch_ended(app, &lost_grant, "database_restored");
    });
}
