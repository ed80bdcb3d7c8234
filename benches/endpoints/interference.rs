//! The effect of one workload on the latency of another.

use std::time::{Duration, Instant};

use draftfence_bench::{
    load::{LoadStats, StopCondition, run_load},
    server::{LeasedDraft, SaveOptions, Server},
};
use futures_util::future::try_join;

use crate::{clients::Clients, table::Table};

const STOP_CONDITION: StopCondition = StopCondition::Elapsed(Duration::from_secs(3));
const FOUR_WRITERS: SaveOptions = SaveOptions { connection_count: 4, ..SaveOptions::DEFAULT };
const LARGE_WRITER: SaveOptions =
    SaveOptions { connection_count: 1, line_count: 10_000, ..SaveOptions::DEFAULT };

pub async fn measure(
    server: &Server,
    clients: &mut Clients,
    drafts: &[LeasedDraft],
    table: &mut Table,
) -> anyhow::Result<()> {
    let mut record_latencies = |label: &str, stats: LoadStats| {
        table.add_sample(&format!("{label}: p50 ms"), stats.p50_ms);
        table.add_sample(&format!("{label}: p99 ms"), stats.p99_ms);
    };
    let run_four_writers = |drafts| server.run_saves(drafts, FOUR_WRITERS, STOP_CONDITION);

    let mut readers = server.open_connections(&server.agent_api_key, 1).await?;
    let reads = run_load(&mut readers, STOP_CONDITION, async |reader, index| {
        reader.send("GET", &drafts[index % drafts.len()].path, &[], 200).await.map(drop)
    });
    let full_load = server.run_saves(drafts, SaveOptions::DEFAULT, STOP_CONDITION);
    let (stats, _) = try_join(reads, full_load).await?;
    record_latencies("A read, under full write load", stats);

    record_latencies("4 writers, no other load", run_four_writers(drafts).await?);

    let large_drafts = server.create_leased_drafts(0..1, LARGE_WRITER.line_count).await?;
    let large_saves = server.run_saves(&large_drafts, LARGE_WRITER, STOP_CONDITION);
    let (stats, _) = try_join(run_four_writers(drafts), large_saves).await?;
    record_latencies("4 writers, during saves of 10,000 lines", stats);

    let (contended_draft, other_drafts) = drafts.split_at(1);
    let contended_saves = server.run_saves(contended_draft, SaveOptions::DEFAULT, STOP_CONDITION);
    let (stats, _) = try_join(run_four_writers(other_drafts), contended_saves).await?;
    record_latencies("4 writers, while 64 contend for one draft", stats);

    clients.reconnect().await?;
    let export = clients.analyst.send("GET", "/v1/audit?format=csv", &[], 200);
    let (stats, _) = try_join(run_four_writers(drafts), export).await?;
    record_latencies("4 writers, during a full audit export", stats);

    for format in ["csv", "ndjson"] {
        measure_audit_export(server, clients, format, table).await?;
    }
    Ok(())
}

async fn measure_audit_export(
    server: &Server,
    clients: &mut Clients,
    format: &str,
    table: &mut Table,
) -> anyhow::Result<()> {
    server.process.reset_peak_memory()?;
    let initial_megabytes = server.process.read_peak_megabytes()?;
    let start = Instant::now();
    let export =
        clients.analyst.send("GET", &format!("/v1/audit?format={format}"), &[], 200).await?;
    let seconds = start.elapsed().as_secs_f64();
    let row_count = export.iter().filter(|byte| **byte == b'\n').count();
    let added_megabytes = server.process.read_peak_megabytes()? - initial_megabytes;
    table.add_sample(
        &format!("Audit export as {format}: rows per second"),
        row_count as f64 / seconds,
    );
    table.add_sample(&format!("Audit export as {format}: MB added"), added_megabytes);
    Ok(())
}
