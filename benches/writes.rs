//! Durable fenced writes: draftfence, etcd, PostgreSQL through pgbench, and Redis.
//!
//! ```sh
//! cargo bench -p draftfence-bench --bench writes -- [--rounds 5] [--seconds 5] [--drafts 10000]
//!     [--only etcd,sqlite,pgbench,postgres,redis]
//!     [--cases put,idempotent-put,one-connection,large-store,acquire,rejection,large-put]
//!     [--binary FILE] [--baseline FILE] [--chart FILE]
//! ```
//!
//! `--cases` selects draftfence's cases; a selected peer always runs `put`.
//! [`draftfence_bench::comparison`] describes the options that the benchmarks share.

use std::{cell::RefCell, path::Path};

use anyhow::{Context, ensure};
use draftfence_bench::{
    block_on,
    comparison::{Comparison, System, parse_selection},
    http::Connection,
    load::{CONNECTION_COUNT, LINE_COUNT, LoadStats, StopCondition, run_load},
    peers::{etcd::Etcd, pgbench, redis},
    read_arguments,
    results::Results,
    server::{Database, LeasedDraft, SaveOptions, Server},
};

const SYSTEMS: [System; 5] =
    [System::Etcd, System::SQLITE, System::Pgbench, System::POSTGRES, System::Redis];
const LARGE_STORE_REVISION_COUNT: u64 = 1_000_000;
const LARGE_PUT_DRAFT_COUNT: usize = 64;
const LARGE_PUT_OPTIONS: SaveOptions =
    SaveOptions { connection_count: 8, line_count: 1000, ..SaveOptions::DEFAULT };
/// The label of the measurements that alternate with those of [`Case::LargeStore`].
const CONTROL_STORE_LABEL: &str = "PUT, new store as a control";

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Put,
    IdempotentPut,
    OneConnection,
    LargeStore,
    Acquire,
    Rejection,
    LargePut,
}

impl Case {
    /// In execution order. `Acquire` and `Rejection` make the drafts' tokens stale, and `LargePut`
    /// raises the peak memory, so they are last.
    const ALL: [Self; 7] = [
        Self::Put,
        Self::IdempotentPut,
        Self::OneConnection,
        Self::LargeStore,
        Self::Acquire,
        Self::Rejection,
        Self::LargePut,
    ];

    fn option_value(self) -> &'static str {
        match self {
            Self::Put => "put",
            Self::IdempotentPut => "idempotent-put",
            Self::OneConnection => "one-connection",
            Self::LargeStore => "large-store",
            Self::Acquire => "acquire",
            Self::Rejection => "rejection",
            Self::LargePut => "large-put",
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Put => "PUT",
            Self::IdempotentPut => "PUT with Idempotency-Key",
            Self::OneConnection => "PUT, one connection",
            Self::LargeStore => "PUT, 1,000,000 revisions stored",
            Self::Acquire => "Acquire",
            Self::Rejection => "Rejection",
            Self::LargePut => "PUT, 1,000 lines, 8 connections",
        }
    }
}

struct Benchmark {
    comparison: Comparison,
    cases: Vec<Case>,
    draft_count: usize,
    results: Results,
}

fn main() -> anyhow::Result<()> {
    let mut arguments = read_arguments()?;
    let cases = parse_selection(&mut arguments, "--cases", &Case::ALL, Case::option_value)?;
    let draft_count = arguments.opt_value_from_str("--drafts")?.unwrap_or(10_000);
    ensure!(draft_count >= CONNECTION_COUNT, "--drafts must be at least {CONNECTION_COUNT}");
    let mut benchmark = Benchmark {
        comparison: Comparison::from_arguments(arguments, &SYSTEMS, 5)?,
        cases: cases.unwrap_or(Case::ALL.into()),
        draft_count,
        results: Results::default(),
    };
    for (round_index, system) in benchmark.comparison.build_schedule() {
        block_on(benchmark.measure_system(system, round_index))?;
    }

    let Benchmark { comparison, results, .. } = benchmark;
    results.print_summary();
    print_peer_ratios(&results);
    results.print_baseline_ratios();
    if let Some(path) = &comparison.chart_path {
        let title = "Durable fenced writes per second: 64 connections, 2 KB orders";
        results.write_chart(path, title, Case::Put.label())?;
    }
    Ok(())
}

impl Benchmark {
    /// Starts `system` on a new store, measures it, and stops it.
    async fn measure_system(&mut self, system: System, round_index: usize) -> anyhow::Result<()> {
        let timed = StopCondition::Elapsed(self.comparison.duration);
        match system {
            System::Draftfence(database, build) => {
                let binary = self.comparison.get_binary(build)?.to_owned();
                self.measure_draftfence(system, &binary, database, round_index).await?;
            }
            System::Etcd => {
                let etcd = Etcd::start(self.draft_count).await?;
                let stats = etcd.run_writes(CONNECTION_COUNT, timed).await?;
                let peak_megabytes = etcd.process.read_peak_megabytes()?;
                self.results.record(system, Case::Put.label(), stats, Some(peak_megabytes));
                if self.cases.contains(&Case::OneConnection) {
                    let stats = etcd.run_writes(1, timed).await?;
                    self.results.record(system, Case::OneConnection.label(), stats, None);
                }
            }
            System::Pgbench => {
                let stats = pgbench::run_writes(self.draft_count, self.comparison.duration)?;
                self.results.record(system, Case::Put.label(), stats, None);
            }
            System::Redis => {
                let (stats, peak_megabytes) = redis::run_writes(self.draft_count, timed).await?;
                self.results.record(system, Case::Put.label(), stats, Some(peak_megabytes));
            }
        }
        Ok(())
    }

    async fn measure_draftfence(
        &mut self,
        system: System,
        binary: &Path,
        database: Database,
        round_index: usize,
    ) -> anyhow::Result<()> {
        let timed = StopCondition::Elapsed(self.comparison.duration);
        let server = Server::start(binary, database)?;
        let mut drafts = server.create_leased_drafts(0..self.draft_count, LINE_COUNT).await?;
        let mut save_count = 0;
        for case in self.cases.clone() {
            let stats = match case {
                Case::Put | Case::IdempotentPut | Case::OneConnection => {
                    let options = SaveOptions {
                        has_idempotency_key: case == Case::IdempotentPut,
                        connection_count: if case == Case::OneConnection {
                            1
                        } else {
                            CONNECTION_COUNT
                        },
                        ..SaveOptions::DEFAULT
                    };
                    let stats = server.run_saves(&drafts, options, timed).await?;
                    save_count += stats.operation_count;
                    stats
                }
                Case::LargeStore => {
                    // Filling the store takes minutes, so all its rounds run within the last one.
                    if round_index + 1 == self.comparison.round_count {
                        fill_store(system, &server, &drafts, save_count).await?;
                        let start_control = || Server::start(binary, database);
                        self.measure_large_store(system, &server, &drafts, start_control).await?;
                    }
                    continue;
                }
                Case::Acquire => run_takeovers(&server, &mut drafts, timed).await?,
                Case::Rejection => {
                    invalidate_tokens(&server, &mut drafts).await?;
                    let options = SaveOptions { expected_status: 409, ..SaveOptions::DEFAULT };
                    server.run_saves(&drafts, options, timed).await?
                }
                Case::LargePut => {
                    let large_drafts = server
                        .create_leased_drafts(
                            0..LARGE_PUT_DRAFT_COUNT,
                            LARGE_PUT_OPTIONS.line_count,
                        )
                        .await?;
                    server.run_saves(&large_drafts, LARGE_PUT_OPTIONS, timed).await?
                }
            };
            let peak_megabytes = server.process.read_peak_megabytes()?;
            self.results.record(system, case.label(), stats, Some(peak_megabytes));
        }
        Ok(())
    }

    /// Alternates between `server` and a control server with a new store, because a shared
    /// machine's speed drifts by more than the difference between them.
    async fn measure_large_store(
        &mut self,
        system: System,
        server: &Server,
        drafts: &[LeasedDraft],
        start_control: impl Fn() -> anyhow::Result<Server>,
    ) -> anyhow::Result<()> {
        let timed = StopCondition::Elapsed(self.comparison.duration);
        let mut measure_saves = async |label, server: &Server, drafts: &[LeasedDraft]| {
            let stats = server.run_saves(drafts, SaveOptions::DEFAULT, timed).await?;
            self.results.record(system, label, stats, Some(server.process.read_peak_megabytes()?));
            anyhow::Ok(())
        };
        for _ in 0..self.comparison.round_count {
            measure_saves(Case::LargeStore.label(), server, drafts).await?;
            let control = start_control()?;
            let control_drafts = control.create_leased_drafts(0..drafts.len(), LINE_COUNT).await?;
            measure_saves(CONTROL_STORE_LABEL, &control, &control_drafts).await?;
        }
        Ok(())
    }
}

/// Continues from `save_count` saves to [`LARGE_STORE_REVISION_COUNT`], and prints the size of a
/// stored revision.
async fn fill_store(
    system: System,
    server: &Server,
    drafts: &[LeasedDraft],
    save_count: u64,
) -> anyhow::Result<()> {
    let initial_bytes = server.get_store_size_bytes()?;
    let remaining_count = LARGE_STORE_REVISION_COUNT.saturating_sub(save_count);
    let stop_condition = StopCondition::Count(remaining_count.try_into()?);
    server.run_saves(drafts, SaveOptions::DEFAULT, stop_condition).await?;
    let added_bytes = server.get_store_size_bytes()? - initial_bytes;
    if let Some(revision_bytes) = added_bytes.checked_div(remaining_count) {
        println!("{system}: {revision_bytes} bytes stored per revision");
    }
    Ok(())
}

/// Takes over randomly selected `drafts` until `stop_condition` is met.
async fn run_takeovers(
    server: &Server,
    drafts: &mut [LeasedDraft],
    stop_condition: StopCondition,
) -> anyhow::Result<LoadStats> {
    let mut connections = server.open_connections(&server.agent_api_key, CONNECTION_COUNT).await?;
    // `supersedes` must be the current generation, so a draft has at most one request in progress.
    let idle_drafts = RefCell::new(drafts.iter_mut().collect::<Vec<_>>());
    run_load(&mut connections, stop_condition, async |connection, _| {
        let index = fastrand::usize(..idle_drafts.borrow().len());
        let draft = idle_drafts.borrow_mut().swap_remove(index);
        take_over_draft(connection, draft).await?;
        idle_drafts.borrow_mut().push(draft);
        Ok(())
    })
    .await
}

/// Takes over each of `drafts` once, which makes its `token` stale.
async fn invalidate_tokens(server: &Server, drafts: &mut [LeasedDraft]) -> anyhow::Result<()> {
    let mut connections = server.open_connections(&server.agent_api_key, CONNECTION_COUNT).await?;
    let stop_condition = StopCondition::Count(drafts.len());
    let remaining_drafts = RefCell::new(drafts.iter_mut());
    run_load(&mut connections, stop_condition, async |connection, _| {
        let draft = remaining_drafts.borrow_mut().next().context("no draft remains")?;
        take_over_draft(connection, draft).await
    })
    .await?;
    Ok(())
}

async fn take_over_draft(
    connection: &mut Connection,
    draft: &mut LeasedDraft,
) -> anyhow::Result<()> {
    connection.request_body.extend(format!(r#"{{"supersedes":{}}}"#, draft.generation).bytes());
    connection.send("POST", &format!("{}/lease", draft.path), &[], 201).await?;
    draft.generation += 1;
    Ok(())
}

fn print_peer_ratios(results: &Results) {
    let mut rows = Vec::new();
    let mut add_row = |label: String, compute_ratio: &dyn Fn(System) -> f64| {
        rows.push((label, [System::SQLITE, System::POSTGRES].map(compute_ratio)));
    };
    let get_rate = |system, case: Case| results.get_median_rate(system, case.label());
    for peer in [System::Etcd, System::Pgbench, System::Redis] {
        add_row(format!("PUT, to {peer}"), &|system| {
            get_rate(system, Case::Put) / get_rate(peer, Case::Put)
        });
    }
    for case in [Case::IdempotentPut, Case::Acquire, Case::Rejection] {
        add_row(format!("{}, to etcd's PUT", case.label()), &|system| {
            get_rate(system, case) / get_rate(System::Etcd, Case::Put)
        });
    }
    add_row("One connection, to etcd".to_owned(), &|system| {
        get_rate(system, Case::OneConnection) / get_rate(System::Etcd, Case::OneConnection)
    });
    let get_p99_ms = |system| results.get_median(system, Case::Put.label(), |stats| stats.p99_ms);
    add_row("p99, to etcd".to_owned(), &|system| get_p99_ms(system) / get_p99_ms(System::Etcd));
    add_row("1,000,000 revisions, to a new store".to_owned(), &|system| {
        get_rate(system, Case::LargeStore) / results.get_median_rate(system, CONTROL_STORE_LABEL)
    });
    Results::print_ratios(&rows);
}
