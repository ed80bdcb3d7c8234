//! What each command reports about its store, and how it handles its output streams.

use std::{fs, io, process::Output};

use crate::support::TestStore;

const CREATE_KEY: [&str; 6] = ["key", "create", "--name", "bot", "--role", "analyst"];
const CREATED_MESSAGE: &str = "a new one was created";

fn capture_stderr(store: &TestStore, arguments: &[&str]) -> String {
    let Output { status, stderr, .. } = store.build_command(arguments).output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert!(status.success(), "{arguments:?}: {stderr}");
    stderr
}

#[test]
fn commands_report_their_store_and_its_creation() {
    let store = TestStore::new();
    let store_name = store.database.rsplit('/').next().unwrap();

    let stderr = capture_stderr(&store, &CREATE_KEY);
    assert!(stderr.contains(store_name) && stderr.contains(CREATED_MESSAGE), "{stderr}");

    let mut commands = vec![
        &["key", "list"][..],
        &["key", "link", "bot"],
        &["key", "revoke", "bot"],
        &["webhook", "list"],
        &["epoch", "new"],
        &["migrate"],
        &["verify"],
    ];
    if !store.is_postgres() {
        commands.push(&["backup", "copy.db"]);
    }
    for command in commands {
        let stderr = capture_stderr(&store, command);
        assert!(stderr.contains(store_name) && !stderr.contains(CREATED_MESSAGE), "{stderr}");
    }
}

#[test]
fn commands_on_existing_data_create_no_store() {
    let store = TestStore::new();
    for command in [
        &["key", "list"][..],
        &["key", "revoke", "bot"],
        &["key", "link", "bot"],
        &["webhook", "list"],
        &["webhook", "remove", "erp"],
    ] {
        let error = store.run_failing_command(command);
        assert!(error.contains("no store") || error.contains("no draftfence store"), "{error}");
    }
    if store.is_postgres() {
        assert_eq!(store.connect_sql().count_rows("pg_tables WHERE schemaname = 'public'"), 0);
    }
    assert_eq!(fs::read_dir(store.path("")).unwrap().count(), 0);
}

#[test]
fn closed_stdout_fails_only_if_a_secret_is_lost() {
    let store = TestStore::new();
    let run_with_closed_stdout = |arguments: &[&str]| {
        let (_, writer) = io::pipe().unwrap();
        let Output { status, stderr, .. } =
            store.build_command(arguments).stdout(writer).output().unwrap();
        (status.code(), String::from_utf8(stderr).unwrap())
    };

    let (exit_code, stderr) = run_with_closed_stdout(&CREATE_KEY);
    assert!(exit_code == Some(1) && stderr.contains("could not be printed"), "{stderr}");

    for command in [&["key", "list"][..], &["key", "revoke", "bot"], &["migrate"], &["verify"]] {
        let (exit_code, stderr) = run_with_closed_stdout(command);
        assert_eq!(exit_code, Some(0), "{command:?}: {stderr}");
    }
    assert_eq!(store.connect_sql().count_rows("epochs"), 1);
}
