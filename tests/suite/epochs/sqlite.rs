//! Common ways of copying and restoring the files of a SQLite store.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    process::Command,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::Duration,
};

use super::{acquire_and_save, assert_epoch_continues, assert_epoch_ended, list_epoch_reasons};
use crate::support::{App, Grant, TestStore, build_order, cluster::capture_stdout};

fn start_sqlite_app() -> App {
    App::start_with(TestStore::sqlite())
}

fn run_shell_script(app: &App, script: &str) {
    capture_stdout(Command::new("sh").args(["-ec", script]).current_dir(app.store.path("")));
}

/// Runs `backup_script` on a stopped store, issues a later grant, stops the server, and runs
/// `restore_script`.
fn assert_restore_is_detected(backup_script: &str, restore_script: &str) {
    let mut app = start_sqlite_app();
    let first = acquire_and_save(&app, &app.create_draft());
    app.server.stop();
    run_shell_script(&app, backup_script);
    app.server.restart();
    assert_epoch_continues(&app, &first);
    let lost_grant = app.agent_a.take_over_lease(&first);
    app.server.stop();

    run_shell_script(&app, restore_script);
    app.server.restart();

    assert_eq!(app.merchant.read_draft(&first.draft)["high_water_generation"], 1);
    app.agent_a.save_draft(&first, build_order(480)).expect_error(409, "epoch_ended");
    assert_epoch_ended(&app, &lost_grant, "unsealed");
}

#[test]
fn restore_by_copy_ends_the_epoch() {
    assert_restore_is_detected("cp store.db old", "cp old store.db");
}

#[test]
fn restore_by_move_ends_the_epoch() {
    assert_restore_is_detected("cp -p store.db old", "mv old store.db");
}

#[test]
fn restore_with_shutdown_marker_ends_the_epoch() {
    assert_restore_is_detected("mkdir old; cp -a store.db* old", "cp -a old/* .");
}

#[test]
fn restore_with_preserved_timestamps_ends_the_epoch() {
    assert_restore_is_detected("cp -p store.db old", "cp -p old store.db");
}

#[test]
fn moving_files_away_and_back_ends_the_epoch() {
    let mut app = start_sqlite_app();
    let superseded = acquire_and_save(&app, &app.create_draft());
    app.server.stop();
    run_shell_script(&app, "mkdir old; mv store.db* old; cp old/store.db .");
    app.server.restart();
    app.agent_b.acquire_lease(&superseded.draft);
    app.server.stop();

    run_shell_script(&app, "mv old/* .");
    app.server.restart();

    assert_epoch_ended(&app, &superseded, "unsealed");
}

#[test]
fn chown_and_chmod_keep_the_epoch() {
    let mut app = start_sqlite_app();
    let grant = acquire_and_save(&app, &app.create_draft());
    app.server.stop();

    // Kubernetes does this to a volume with `fsGroup` on every mount.
    run_shell_script(&app, r#"sleep 0.1; chown -R "$(id -u):$(id -g)" .; chmod -R g+rw ."#);
    app.server.restart();

    assert_epoch_continues(&app, &grant);
}

#[test]
fn restore_from_tar_ends_the_epoch() {
    assert_restore_is_detected("tar cf old.tar store.db*", "rm store.db*; tar xf old.tar");
}

#[test]
fn restore_of_live_copy_ends_the_epoch() {
    let mut app = start_sqlite_app();
    let first = acquire_and_save(&app, &app.create_draft());
    run_shell_script(&app, "mkdir old; cp -a store.db* old");
    let lost_grant = app.agent_a.take_over_lease(&first);
    app.server.stop();

    run_shell_script(&app, "cp -a old/* .");
    app.server.restart();

    assert_epoch_ended(&app, &lost_grant, "unsealed");
}

/// Writes a backup at high-water generation 40, and returns the subsequent grant of generation 41.
fn back_up_then_acquire(app: &App) -> Grant {
    let draft = app.create_draft();
    let grant_40 = (1..40)
        .fold(app.agent_a.acquire_lease(&draft), |grant, _| app.agent_a.take_over_lease(&grant));
    app.agent_a.release_lease(&grant_40).expect_status(204);
    app.store.run_command(&["backup", "backup.db"]);
    let lost_grant = acquire_and_save(app, &draft);
    assert_eq!(lost_grant.generation, 41);
    lost_grant
}

#[test]
fn generation_lost_in_restore_is_not_reissued() {
    let mut app = start_sqlite_app();
    let lost_grant = back_up_then_acquire(&app);
    app.server.stop();

    run_shell_script(&app, "cp backup.db store.db");
    app.server.restart();

    assert_eq!(app.merchant.read_draft(&lost_grant.draft)["high_water_generation"], 40);
    assert_epoch_ended(&app, &lost_grant, "unsealed");
}

#[test]
fn wal_of_crashed_store_is_not_applied_to_backup() {
    let first_commands: [&[&str]; 5] =
        [&[], &["key", "list"], &["webhook", "list"], &["verify"], &["backup", "second.db"]];
    for first_command in first_commands {
        let mut app = start_sqlite_app();
        let lost_grant = back_up_then_acquire(&app);
        app.server.stop();
        app.server.restart();
        app.agent_a.save_draft(&lost_grant, build_order(3)).expect_status(200);
        app.server.kill();

        run_shell_script(&app, "cp backup.db store.db");
        if !first_command.is_empty() {
            app.store.run_command(first_command);
        }
        app.server.restart();

        assert!(app.store.path("store.db-wal-replaced").exists(), "after {first_command:?}");
        assert_eq!(
            app.store.connect_sql().query_rows("PRAGMA integrity_check")[0]["integrity_check"],
            "ok"
        );
        assert_eq!(app.merchant.read_draft(&lost_grant.draft)["high_water_generation"], 40);
        assert_epoch_ended(&app, &lost_grant, "unsealed");
    }
}

#[test]
fn token_of_epoch_lost_in_restore_is_invalid() {
    let mut app = start_sqlite_app();
    let draft = app.create_draft();
    app.store.run_command(&["backup", "backup.db"]);
    app.store.run_command(&["epoch", "new"]);
    let lost_grant = acquire_and_save(&app, &draft);
    app.server.stop();

    run_shell_script(&app, "cp backup.db store.db");
    app.server.restart();

    app.agent_a.save_draft(&lost_grant, build_order(480)).expect_error(403, "invalid_token");
    assert!(app.agent_b.acquire_lease(&draft).generation > lost_grant.generation);
}

#[test]
#[ignore = "needs sqlite3"]
fn restore_while_serving_ends_the_epoch() {
    let app = start_sqlite_app();
    let lost_grant = back_up_then_acquire(&app);

    run_shell_script(&app, "sqlite3 -cmd '.timeout 30000' store.db '.restore backup.db'");

    assert_epoch_ended(&app, &lost_grant, "rewound");
}

#[test]
#[ignore = "needs sqlite3"]
fn restore_of_longer_diverged_history_ends_the_epoch() {
    let mut app = start_sqlite_app();
    let draft = app.create_draft();
    app.store.run_command(&["backup", "early.db"]);
    app.store.run_command(&["epoch", "new"]);
    let superseded = (0..30)
        .fold(app.agent_a.acquire_lease(&draft), |grant, _| app.agent_a.take_over_lease(&grant));
    app.store.run_command(&["backup", "late.db"]);
    app.agent_b.take_over_lease(&superseded);
    app.server.stop();
    run_shell_script(&app, "cp early.db store.db");
    app.server.restart();

    run_shell_script(&app, "sqlite3 -cmd '.timeout 30000' store.db '.restore late.db'");

    app.agent_a.save_draft(&superseded, build_order(480)).expect_error(409, "epoch_ended");
    assert_eq!(list_epoch_reasons(&app), ["first", "manual", "rewound"]);
}

#[test]
fn replaced_database_file_rejects_writes() {
    let mut app = start_sqlite_app();
    let lost_grant = back_up_then_acquire(&app);

    run_shell_script(&app, "mv backup.db store.db");

    app.agent_a.save_draft(&lost_grant, build_order(480)).expect_error(503, "unavailable");
    app.agent_a.get("/readyz").expect_error(503, "unavailable");
    app.server.kill();
    app.server.restart();
    assert_epoch_ended(&app, &lost_grant, "unsealed");
}

#[test]
fn command_acquires_write_lock_under_contention() {
    let store = TestStore::sqlite();
    store.run_command(&["migrate"]);
    let is_done = AtomicBool::new(false);
    let mut writer = store.connect_sql();

    let outputs = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                writer.execute("BEGIN IMMEDIATE").unwrap();
                thread::sleep(Duration::from_millis(50));
                writer.execute("COMMIT").unwrap();
                thread::sleep(Duration::from_micros(300));
            }
        });
        let outputs = [(); 3].map(|()| store.build_command(&["epoch", "new"]).output());
        is_done.store(true, SeqCst);
        outputs
    });

    for output in outputs.map(Result::unwrap) {
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn second_server_on_same_file_fails_and_keeps_the_epoch() {
    let mut app = start_sqlite_app();
    let grant = acquire_and_save(&app, &app.create_draft());

    let error = app.store.run_failing_command(&["serve", "--listen", "127.0.0.1:0"]);

    assert!(error.contains("another draftfence is serving"), "{error}");
    app.server.stop();
    app.server.restart();
    assert_epoch_continues(&app, &grant);
}

#[test]
fn backup_is_private_never_overwrites_and_keeps_the_epoch() {
    let mut app = start_sqlite_app();
    let grant = acquire_and_save(&app, &app.create_draft());
    app.store.run_command(&["backup", "served.db"]);
    app.server.stop();
    app.store.run_command(&["backup", "stopped.db"]);
    app.server.restart();

    assert_epoch_continues(&app, &grant);
    assert!(app.store.run_failing_command(&["backup", "served.db"]).contains("never overwrites"));
    for copy in ["served.db", "stopped.db"].map(|name| app.store.path(name)) {
        assert_eq!(fs::metadata(&copy).unwrap().permissions().mode() & 0o077, 0);
        assert!(
            TestStore::from_database(copy.to_str().unwrap())
                .run_command(&["verify"])
                .contains("2 revisions")
        );
    }
}

#[test]
fn backup_and_epoch_new_require_an_existing_store() {
    let store = TestStore::sqlite();
    for command in [["backup", "copy.db"], ["epoch", "new"]] {
        assert!(store.run_failing_command(&command).contains("there is no store"));
    }
    assert_eq!(fs::read_dir(store.path("")).unwrap().count(), 0);
}
