//! The order cycle: draftfence, and hand-written SQL through pgbench.
//!
//! Each of 64 clients repeatedly creates a 20-line draft with a lease, saves it with new quantities
//! and two other SKUs, submits it and approves it. Every request has an idempotency key, and every
//! measurement starts from an empty store. Rates and latencies are those of whole cycles.
//!
//! ```sh
//! cargo bench -p draftfence-bench --bench orders -- [--rounds 5] [--seconds 10]
//!     [--only sqlite,pgbench,postgres] [--binary FILE] [--baseline FILE] [--chart FILE]
//! ```
//!
//! [`draftfence_bench::comparison`] describes the options.

mod api_cycle;
mod sql_cycle;

use anyhow::bail;
use draftfence_bench::{
    block_on,
    comparison::{Comparison, System},
    read_arguments,
    results::Results,
    server::Server,
};

const SYSTEMS: [System; 3] = [System::SQLITE, System::Pgbench, System::POSTGRES];
const CASE: &str = "Order cycle";
/// The number of a draft's SKUs that its save replaces.
const REPLACED_SKU_COUNT: usize = 2;

fn main() -> anyhow::Result<()> {
    let comparison = Comparison::from_arguments(read_arguments()?, &SYSTEMS, 10)?;
    let mut results = Results::default();
    for (_, system) in comparison.build_schedule() {
        match system {
            System::Draftfence(database, build) => {
                let server = Server::start(comparison.get_binary(build)?, database)?;
                let (stats, peak_megabytes) =
                    block_on(api_cycle::measure(&server, comparison.duration))?;
                results.record(system, CASE, stats, Some(peak_megabytes));
            }
            System::Pgbench => {
                results.record(system, CASE, sql_cycle::measure(comparison.duration)?, None);
            }
            System::Etcd | System::Redis => bail!("{system} has no order cycle"),
        }
    }

    results.print_summary();
    let peer_rate = results.get_median_rate(System::Pgbench, CASE);
    let peer_ratios = [System::SQLITE, System::POSTGRES]
        .map(|system| results.get_median_rate(system, CASE) / peer_rate);
    Results::print_ratios(&[("Order cycle, to pgbench".to_owned(), peer_ratios)]);
    results.print_baseline_ratios();
    if let Some(path) = &comparison.chart_path {
        let title = "Orders per second: create, save, submit and approve; 64 connections, 20 lines";
        results.write_chart(path, title, CASE)?;
    }
    Ok(())
}
