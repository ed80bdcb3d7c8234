//! Snapshots of the public interface, so that every change to it shows in a diff.
//!
//! After an intended change, run `INSTA_UPDATE=always cargo test interface::` and commit the
//! result.

use insta::assert_snapshot;

use crate::{
    mcp::list_tools,
    support::{App, TestStore, cluster::capture_stdout},
};

#[test]
fn openapi_document() {
    let app = App::start();
    let document = app.server.create_client("").get("/openapi.json").expect_status(200);
    assert_snapshot!(format!("{document:#}"));
}

#[test]
fn mcp_tools() {
    let app = App::start();
    let response = list_tools(&app.agent_a).expect_status(200);
    assert_snapshot!(format!("{:#}", response["result"]["tools"]));
}

#[test]
fn command_line_help() {
    assert_snapshot!(collect_help(&TestStore::sqlite(), &[]));
}

/// The `--help` output of `command`, followed by that of each of its subcommands.
fn collect_help(store: &TestStore, command: &[&str]) -> String {
    let help =
        capture_stdout(store.build_bare_command(command).arg("--help").env("COLUMNS", "100"));
    let command_lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let subcommands = command_lines
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));

    let invocation = [&["draftfence"], command, &["--help"]].concat().join(" ");
    let mut output = format!("$ {invocation}\n{help}\n\n");
    for subcommand in subcommands {
        output += &collect_help(store, &[command, &[subcommand]].concat());
    }
    output
}

#[test]
fn metric_names() {
    let mut app = App::start_with(TestStore::sqlite());
    // A crash starts an epoch and a write is a request, so every metric has a sample.
    app.server.kill();
    app.server.restart();
    app.create_draft();

    let metrics = app.server.create_client("").get("/metrics").text();
    let mut names: Vec<_> = metrics.lines().filter_map(describe_metric).collect();
    names.sort();
    names.dedup();
    assert_snapshot!(names.join("\n"));
}

/// A `# TYPE` line as it is, or a sample's metric name and label names.
fn describe_metric(line: &str) -> Option<String> {
    if line.starts_with('#') {
        return line.starts_with("# TYPE").then(|| line.to_owned());
    }
    let (series, _) = line.rsplit_once(' ')?;
    // Label values are the quoted parts.
    Some(series.split('"').step_by(2).collect())
}
