//! Measures the latency of every endpoint, page, MCP tool and command, by store size and order size.
//!
//! ```sh
//! cargo bench -p draftfence-bench --bench endpoints -- [--only sqlite,postgres] [--drafts 100000]
//!     [--suites history,bulk-approval,requests] [--binary FILE]
//! ```
//!
//! `--drafts` is the largest store size of the `requests` suite, and 0 skips that suite.

mod by_history_size;
mod by_order_size;
mod by_store_size;
mod clients;
mod interference;
mod largest_bulk_approval;
mod table;

use std::path::Path;

use anyhow::ensure;
use draftfence_bench::{
    block_on,
    comparison::parse_selection,
    read_arguments, reject_unknown_arguments,
    server::{Database, Server, build_release_binary},
};

use self::{by_store_size::Dataset, clients::Clients, table::Table};

const LINE_COUNTS: [usize; 4] = [20, 200, 1000, 10_000];
/// A smaller store has too few submitted drafts for the bulk decisions.
const DRAFT_COUNT_MIN: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Suite {
    History,
    BulkApproval,
    Requests,
}

impl Suite {
    const ALL: [Self; 3] = [Self::History, Self::BulkApproval, Self::Requests];

    fn option_value(self) -> &'static str {
        match self {
            Self::History => "history",
            Self::BulkApproval => "bulk-approval",
            Self::Requests => "requests",
        }
    }
}

struct Tables {
    by_store_size: Table,
    by_order_size: Table,
    interference: Table,
    by_history_size: Table,
    bulk_approval: Table,
}

fn main() -> anyhow::Result<()> {
    let mut arguments = read_arguments()?;
    let databases =
        parse_selection(&mut arguments, "--only", &Database::ALL, Database::option_value)?
            .unwrap_or(Database::ALL.into());
    let mut suites = parse_selection(&mut arguments, "--suites", &Suite::ALL, Suite::option_value)?
        .unwrap_or(Suite::ALL.into());
    let draft_count = arguments.opt_value_from_str("--drafts")?.unwrap_or(100_000);
    let binary = arguments.opt_value_from_str("--binary")?;
    reject_unknown_arguments(arguments)?;
    if draft_count == 0 {
        suites.retain(|suite| *suite != Suite::Requests);
    } else {
        ensure!(draft_count >= DRAFT_COUNT_MIN, "--drafts must be 0 or at least {DRAFT_COUNT_MIN}");
    }
    let binary = binary.map_or_else(build_release_binary, Ok)?;

    let mut tables = Tables {
        by_store_size: Table::new("Median ms, by drafts stored (with ten events per draft)"),
        by_order_size: Table::new("Median ms, by lines in the order"),
        interference: Table::new("Under concurrent load"),
        by_history_size: Table::new("Ms, by events on one draft"),
        bulk_approval: Table::new("The largest bulk approval"),
    };
    let result = databases.into_iter().try_for_each(|database| {
        block_on(run_suites(&binary, database, &suites, draft_count, &mut tables))
    });
    // After an error, the tables still have the samples that preceded it.
    tables.by_store_size.print();
    tables.by_order_size.print();
    tables.interference.print();
    tables.by_history_size.print();
    tables.bulk_approval.print();
    result
}

/// Runs each of `suites` on a new store.
async fn run_suites(
    binary: &Path,
    database: Database,
    suites: &[Suite],
    draft_count: usize,
    tables: &mut Tables,
) -> anyhow::Result<()> {
    for suite in suites {
        let server = Server::start(binary, database)?;
        match suite {
            Suite::History => {
                by_history_size::measure(&server, database, &mut tables.by_history_size).await?;
            }
            Suite::BulkApproval => {
                tables.bulk_approval.add_column(database.to_string());
                largest_bulk_approval::measure(&server, &mut tables.bulk_approval).await?;
            }
            Suite::Requests => measure_requests(&server, database, draft_count, tables).await?,
        }
    }
    Ok(())
}

async fn measure_requests(
    server: &Server,
    database: Database,
    max_draft_count: usize,
    tables: &mut Tables,
) -> anyhow::Result<()> {
    let mut clients = Clients::connect(server).await?;
    let mut dataset = Dataset::default();
    let draft_counts = [max_draft_count / 100, max_draft_count / 10, max_draft_count];
    for draft_count in draft_counts.into_iter().filter(|count| *count >= DRAFT_COUNT_MIN) {
        eprintln!("{database}: {draft_count} drafts");
        dataset.grow_to(server, &clients, draft_count).await?;
        tables.by_store_size.add_column(format!("{database} {draft_count}"));
        by_store_size::measure(server, &mut clients, &dataset, &mut tables.by_store_size).await?;
    }
    for line_count in LINE_COUNTS {
        eprintln!("{database}: {line_count} lines");
        tables.by_order_size.add_column(format!("{database} {line_count}"));
        by_order_size::measure(&mut clients, line_count, &mut tables.by_order_size).await?;
    }
    tables.interference.add_column(database.to_string());
    interference::measure(server, &mut clients, &dataset.leased_drafts, &mut tables.interference)
        .await
}
