//! Overloads a server that is limited to 512 MB, with misbehaving clients in addition to the load,
//! then verifies its store.
//!
//! It needs Linux, and `ulimit -n` above 12,000.
//!
//! ```sh
//! cargo bench -p draftfence-bench --bench soak -- [--seconds 600] [--postgres] [--cgroup DIRECTORY]
//!     [--large-lines 10000] [--binary FILE]
//! ```

mod cgroup;
mod misbehaving_clients;
mod operator_probes;
mod sign_in_flood;
mod traffic;

use std::{fs, path::PathBuf, time::Duration};

use anyhow::ensure;
use draftfence_bench::{
    block_on,
    load::compute_median,
    process::LOG_FILE_NAME,
    read_arguments, reject_unknown_arguments,
    server::{Database, Server, build_release_binary},
};
use futures_util::future::{try_join, try_join5};
use tokio::{
    task::coop::unconstrained,
    time::{Instant, sleep},
};

use self::{
    cgroup::Cgroup,
    misbehaving_clients::MisbehavingClients,
    operator_probes::OperatorProbes,
    sign_in_flood::SignInFlood,
    traffic::{LowRateResults, Traffic},
};

/// With or without a cgroup, the run fails as soon as the peak resident set size exceeds this.
const MEMORY_LIMIT_MEGABYTES: f64 = 512.0;
const MEMORY_SAMPLE_INTERVAL: Duration = Duration::from_millis(500);
/// The highest allowed ratio of memory usage in the run's last fifth to that in its second fifth.
const MEMORY_GROWTH_MAX: f64 = 1.15;
/// The lowest allowed ratio of the achieved request rate to the capacity. The target is 2, but each
/// client waits for its response, so a slow server lowers the rate.
const OVERLOAD_FACTOR_MIN: f64 = 1.95;
/// The shortest run that has a memory sample in each fifth.
const SECONDS_MIN: u64 = 5;

fn main() -> anyhow::Result<()> {
    let mut arguments = read_arguments()?;
    let seconds = arguments.opt_value_from_str("--seconds")?.unwrap_or(600);
    let large_line_count = arguments.opt_value_from_str("--large-lines")?.unwrap_or(10_000);
    let is_postgres = arguments.contains("--postgres");
    let binary = arguments.opt_value_from_str("--binary")?;
    let parent_cgroup: Option<PathBuf> = arguments.opt_value_from_str("--cgroup")?;
    reject_unknown_arguments(arguments)?;
    ensure!(seconds >= SECONDS_MIN, "--seconds must be at least {SECONDS_MIN}");

    let mut binary = binary.map_or_else(build_release_binary, Ok)?;
    let cgroup =
        parent_cgroup.map(|parent| Cgroup::create(&parent, MEMORY_LIMIT_MEGABYTES)).transpose()?;
    if let Some(cgroup) = &cgroup {
        binary = cgroup.write_launcher(&binary)?;
    }
    let database = if is_postgres { Database::Postgres } else { Database::Sqlite };
    let mut server = Server::start(&binary, database)?;
    let duration = Duration::from_secs(seconds);
    block_on(run_soak(&mut server, cgroup.as_ref(), duration, large_line_count))
        .inspect_err(|_| print_diagnostics(&server, cgroup.as_ref()))
}

async fn run_soak(
    server: &mut Server,
    cgroup: Option<&Cgroup>,
    duration: Duration,
    large_line_count: usize,
) -> anyhow::Result<()> {
    let traffic = Traffic::prepare(server).await?;
    let misbehaving_clients = MisbehavingClients::prepare(server).await?;
    let sign_in_flood = SignInFlood::prepare(server).await?;
    let operator_probes = OperatorProbes::prepare(server)?;
    let capacity = traffic.measure_capacity().await?;
    println!("Capacity: {capacity:.0} requests per second. Sending twice that for {duration:?}.");

    let deadline = Instant::now() + duration;
    let workloads = try_join5(
        traffic.run_high_rate_clients(2.0 * capacity, deadline),
        traffic.run_low_rate_client(large_line_count, deadline),
        try_join(misbehaving_clients.run(deadline), sign_in_flood.run(deadline)),
        operator_probes.run(deadline),
        sample_memory(server, cgroup, deadline),
    );
    // With tokio's cooperative budget, some of this task's clients would starve for seconds.
    let (high_rate_statuses, low_rate_results, flood_results, probe_results, memory_samples) =
        unconstrained(workloads).await?;
    let (misbehaving_outcomes, sign_in_statuses) = flood_results;
    let [readiness, revocation] = probe_results;
    let LowRateResults { save_count, max_latency, rejection_counts } = low_rate_results;

    let request_rate = high_rate_statuses.values().sum::<u64>() as f64 / duration.as_secs_f64();
    println!(
        "High-rate API key: {request_rate:.0} requests per second. By status: {high_rate_statuses:?}"
    );
    println!(
        "Low-rate API key: {save_count} saves, maximum latency {max_latency:.1?}. \
         Rejections: {rejection_counts:?}"
    );
    println!("Misbehaving connections: {misbehaving_outcomes:?}");
    println!("Sign-ins by status: {sign_in_statuses:?}");
    println!("/readyz: {readiness:.1?}\nRevocation: {revocation:.1?}");
    let memory_growth = report_memory(server, cgroup, &memory_samples)?;

    server.kill_and_restart()?;
    let write_count = traffic.verify_acknowledged_writes().await?;
    println!("After SIGKILL, all {write_count} acknowledged writes are stored.");
    println!("{}", server.run_subcommand(&["verify"])?);

    let overload_factor = request_rate / capacity;
    ensure!(
        overload_factor >= OVERLOAD_FACTOR_MIN,
        "the load was {overload_factor:.2} times the capacity, expected at least {OVERLOAD_FACTOR_MIN}"
    );
    ensure!(readiness.failure_counts.is_empty(), "a request to /readyz failed");
    ensure!(revocation.failure_counts.is_empty(), "creating or revoking an API key failed");
    ensure!(rejection_counts.is_empty(), "a save by the low-rate API key was rejected");
    ensure!(
        memory_growth <= MEMORY_GROWTH_MAX,
        "memory usage grew by a factor of {memory_growth:.2}, expected at most {MEMORY_GROWTH_MAX}"
    );
    Ok(())
}

/// Samples the unreclaimable memory of `cgroup`, or else the resident set size, in megabytes.
async fn sample_memory(
    server: &Server,
    cgroup: Option<&Cgroup>,
    deadline: Instant,
) -> anyhow::Result<Vec<f64>> {
    let mut samples = Vec::new();
    while Instant::now() < deadline {
        let peak_megabytes = server.process.read_peak_megabytes()?;
        ensure!(
            peak_megabytes <= MEMORY_LIMIT_MEGABYTES,
            "the server used {peak_megabytes:.0} MB, above the limit of {MEMORY_LIMIT_MEGABYTES} MB"
        );
        samples.push(match cgroup {
            Some(cgroup) => cgroup.read_unreclaimable_megabytes()?,
            None => server.process.read_resident_megabytes()?,
        });
        sleep(MEMORY_SAMPLE_INTERVAL).await;
    }
    Ok(samples)
}

/// Prints the memory usage, and returns the ratio that [`MEMORY_GROWTH_MAX`] limits.
fn report_memory(server: &Server, cgroup: Option<&Cgroup>, samples: &[f64]) -> anyhow::Result<f64> {
    let medians: [f64; 5] = std::array::from_fn(|index| {
        let range = index * samples.len() / 5..(index + 1) * samples.len() / 5;
        compute_median(samples[range].iter().copied())
    });
    let peak_megabytes = server.process.read_peak_megabytes()?;
    println!(
        "Median MB in each fifth of the run: {medians:.0?}. Peak resident: {peak_megabytes:.0}."
    );
    if let Some(cgroup) = cgroup {
        let max_megabytes = samples.iter().copied().fold(0.0, f64::max);
        let limit_event_count = cgroup.read_limit_event_count()?;
        println!(
            "Peak unreclaimable MB: {max_megabytes:.0}. \
             With the page cache, the limit was reached {limit_event_count} times."
        );
    }
    Ok(medians[4] / medians[1])
}

/// Prints the server's memory usage, and its log without request lines and API keys.
fn print_diagnostics(server: &Server, cgroup: Option<&Cgroup>) {
    let log = fs::read_to_string(server.directory.path().join(LOG_FILE_NAME)).unwrap_or_default();
    let is_diagnostic = |line: &&str| !line.contains("request_id=") && !line.starts_with("df_");
    for line in log.lines().filter(is_diagnostic).take(40) {
        eprintln!("server: {line}");
    }
    eprintln!("server: {:.0?} MB resident", server.process.read_resident_megabytes().ok());
    if let Some(cgroup) = cgroup {
        eprintln!("server: {:?} out-of-memory kills", cgroup.read_oom_kill_count());
    }
}
