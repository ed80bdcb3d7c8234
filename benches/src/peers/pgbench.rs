//! PostgreSQL without an application server: prepared statements, sent by pgbench.

use std::{fs, time::Duration};

use anyhow::{Context, ensure};
use hdrhistogram::Histogram;

use crate::{
    load::{CONNECTION_COUNT, LINE_COUNT, LoadStats},
    order_content::generate_order,
    postgres::{Cluster, find_program},
    process::{build_child_command, create_temp_directory, run_command},
};

const SCRIPT_FILE_NAME: &str = "script.sql";

/// Uses the compression and fill factor of draftfence's tables, which both raise the rate.
const WRITE_SCHEMA: &str = "
    CREATE TABLE drafts (id bigint PRIMARY KEY, high_water_generation bigint NOT NULL, revision bigint NOT NULL)
        WITH (fillfactor = 60);
    CREATE TABLE revisions (draft_id bigint, revision bigint, generation bigint NOT NULL,
        content text COMPRESSION lz4 NOT NULL, PRIMARY KEY (draft_id, revision));";

const WRITE_SCRIPT: &str = r"
    \set id random(1, :draft_count)
    \set change random(10000000, 99999999)
    WITH saved AS (
        UPDATE drafts SET high_water_generation = :generation, revision = revision + 1
        WHERE id = :id AND high_water_generation <= :generation RETURNING id, revision)
    INSERT INTO revisions
    SELECT id, revision, :generation, overlay(CAST(:content AS text) PLACING CAST(:change AS text) FROM 14) FROM saved;";

/// Measures one statement that compares the generation, updates the draft and inserts a revision.
pub fn run_writes(draft_count: usize, duration: Duration) -> anyhow::Result<LoadStats> {
    let cluster = Cluster::start()?;
    cluster.run_sql(WRITE_SCHEMA)?;
    cluster.run_sql(&format!(
        "INSERT INTO drafts SELECT generate_series(1, {draft_count}), 1, 0; ANALYZE"
    ))?;
    let variables = [
        ("draft_count", draft_count.to_string()),
        ("generation", "1".to_owned()),
        ("content", generate_order(1, LINE_COUNT)),
    ];
    let stats = run_script(&cluster, WRITE_SCRIPT, &variables, duration)?;
    let revision_count: u64 = cluster.run_sql("SELECT count(*) FROM revisions")?.parse()?;
    ensure!(
        revision_count >= stats.operation_count,
        "pgbench reported {} writes, but stored {revision_count} revisions",
        stats.operation_count
    );
    Ok(stats)
}

/// Repeats `script` on every connection for `duration`. One execution of the script counts as one
/// operation, and the latencies are a 10% sample. Any SQL error fails the run.
pub fn run_script(
    cluster: &Cluster,
    script: &str,
    variables: &[(&str, String)],
    duration: Duration,
) -> anyhow::Result<LoadStats> {
    let directory = create_temp_directory()?;
    fs::write(directory.path().join(SCRIPT_FILE_NAME), script)?;
    let mut pgbench = build_child_command(find_program("pgbench"));
    pgbench.current_dir(&directory);
    pgbench.args(["--no-vacuum", "--protocol=prepared", "--file", SCRIPT_FILE_NAME]);
    pgbench.args(["--log", "--sampling-rate=0.1"]);
    pgbench.arg(format!("--client={CONNECTION_COUNT}"));
    pgbench.arg(format!("--time={}", duration.as_secs()));
    pgbench.args(variables.iter().map(|(name, value)| format!("--define={name}={value}")));
    let report = run_command(pgbench.arg(&cluster.url))?;

    // pgbench counts deadlocks and serialization failures here, and still exits with status 0.
    let failure_count: u64 = find_value(&report, "number of failed transactions: ")?.parse()?;
    ensure!(failure_count == 0, "{failure_count} pgbench transactions failed");
    let operation_count =
        find_value(&report, "number of transactions actually processed: ")?.parse()?;
    let rate = find_value(&report, "tps = ")?.parse()?;

    let mut latencies_us = Histogram::new(3)?;
    for entry in fs::read_dir(&directory)? {
        let entry = entry?;
        if entry.file_name() == SCRIPT_FILE_NAME {
            continue;
        }
        for line in fs::read_to_string(entry.path())?.lines() {
            let latency_us = line.split(' ').nth(2).context("pgbench logged no latency column")?;
            latencies_us.record(latency_us.parse()?)?;
        }
    }
    Ok(LoadStats::new(operation_count, rate, &latencies_us))
}

/// Returns the word that follows `label` at the start of a line of `report`.
fn find_value<'a>(report: &'a str, label: &str) -> anyhow::Result<&'a str> {
    report
        .lines()
        .find_map(|line| line.strip_prefix(label)?.split(' ').next())
        .with_context(|| format!("pgbench's report has no line that starts with {label:?}"))
}
