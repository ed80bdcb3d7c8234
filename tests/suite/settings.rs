//! Sources and precedence of settings, and shell completions.

use std::process::Command;

use crate::support::{Server, TestStore};

fn capture_stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn precedence_is_flag_variable_file_default() {
    let store = TestStore::sqlite().with_settings("database = 'file.db'");
    let mut migrate = store.build_bare_command(&["migrate"]);
    assert!(capture_stdout(&mut migrate).contains("draftfence.db"));
    assert!(capture_stdout(migrate.env("DRAFTFENCE_CONFIG", "settings.toml")).contains("file.db"));
    assert!(
        capture_stdout(migrate.env("DRAFTFENCE_DATABASE", "variable.db")).contains("variable.db")
    );
    assert!(capture_stdout(migrate.args(["--database", "flag.db"])).contains("flag.db"));
}

#[test]
fn listen_address_has_the_same_precedence() {
    let store = TestStore::sqlite().with_settings("listen = 'no port'");
    assert!(store.run_failing_command(&["serve"]).contains("cannot listen on no port"));
    for (variable, flags) in [("127.0.0.1:0", &[][..]), ("no port", &["--listen", "127.0.0.1:0"])] {
        let mut serve = store.build_command(&["serve"]);
        serve.env("DRAFTFENCE_LISTEN", variable).args(flags);
        Server::start(serve).stop();
    }
}

#[test]
fn paths_are_relative_to_the_settings_file() {
    let store = TestStore::sqlite();
    std::fs::create_dir(store.path("etc")).unwrap();
    let store = store.with_file("etc/settings.toml", "database = 'relative.db'");
    capture_stdout(&mut store.build_bare_command(&["migrate", "--config", "etc/settings.toml"]));
    assert!(store.path("etc/relative.db").exists());
}

#[test]
fn unknown_setting_fails_before_creating_a_store() {
    let store = TestStore::sqlite();
    let output = store.build_command(&["migrate"]).env("DRAFTFENCE_DATABSE", "x").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("DRAFTFENCE_DATABSE is not a"));
    let store = store.with_settings("# Ours\ndatabse = 'x'");
    assert!(store.run_failing_command(&["migrate"]).contains("line 2: unknown field `databse`"));
    assert!(!store.path("store.db").exists());
}

#[test]
fn kubernetes_service_variables_are_ignored() {
    let service_variables = [
        ("DRAFTFENCE_PORT", "tcp://127.0.0.1:80"),
        ("DRAFTFENCE_SERVICE_HOST", "127.0.0.1"),
        ("DRAFTFENCE_PORT_80_TCP_PROTO", "tcp"),
    ];
    let store = TestStore::sqlite();
    assert!(
        capture_stdout(store.build_command(&["migrate"]).envs(service_variables))
            .contains("up to date")
    );
}

#[test]
fn example_file_loads_with_and_without_bom_and_crlf() {
    let example = include_str!("../../config/draftfence.toml");
    for text in [example, &format!("\u{feff}{}", example.replace('\n', "\r\n"))] {
        assert!(
            TestStore::sqlite()
                .with_settings(text)
                .run_command(&["migrate"])
                .contains("up to date")
        );
    }
}

#[test]
fn completions_include_commands_and_flags() {
    let store = TestStore::sqlite();
    for shell in ["bash", "zsh", "fish"] {
        let script = capture_stdout(&mut store.build_bare_command(&["completions", shell]));
        assert!(["revoke", "database", "analyst"].iter().all(|word| script.contains(word)));
    }
}
