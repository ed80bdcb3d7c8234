//! The order cycle in hand-written SQL, without HTTP, authentication or validation.

use std::time::Duration;

use anyhow::ensure;
use draftfence_bench::{
    load::{LINE_COUNT, LoadStats},
    order_content::{SKU_COUNT, SUPPLIER_COUNT, generate_order},
    peers::pgbench::run_script,
    postgres::Cluster,
};

use crate::REPLACED_SKU_COUNT;

pub fn measure(duration: Duration) -> anyhow::Result<LoadStats> {
    let cluster = Cluster::start()?;
    cluster.run_sql(include_str!("schema.sql"))?;
    let variables = [
        ("sku_count", SKU_COUNT.to_string()),
        ("supplier_count", SUPPLIER_COUNT.to_string()),
        ("line_count", LINE_COUNT.to_string()),
        ("replaced_count", REPLACED_SKU_COUNT.to_string()),
        ("content", generate_order(1, LINE_COUNT)),
    ];
    let stats = run_script(&cluster, include_str!("cycle.sql"), &variables, duration)?;
    verify_store(&cluster, stats.operation_count)?;
    Ok(stats)
}

/// Checks that every table has the rows of exactly `order_count` complete cycles.
fn verify_store(cluster: &Cluster, order_count: u64) -> anyhow::Result<()> {
    let query_number = |query| anyhow::Ok(cluster.run_sql(query)?.parse::<u64>()?);
    let ordered_quantity = query_number("SELECT sum(quantity) FROM lines")?;
    let expectations = [
        ("SELECT count(*) FROM drafts WHERE status = 'approved'", order_count),
        ("SELECT count(*) FROM revisions", 2 * order_count),
        ("SELECT count(*) FROM lines", LINE_COUNT as u64 * order_count),
        ("SELECT count(*) FROM events", 3 * order_count),
        ("SELECT count(*) FROM idempotency_keys", 4 * order_count),
        ("SELECT count(*) FROM positions WHERE submitted_quantity <> 0", 0),
        ("SELECT sum(approved_quantity) FROM positions", ordered_quantity),
    ];
    for (query, expected) in expectations {
        let actual = query_number(query)?;
        ensure!(actual == expected, "`{query}` returned {actual}, expected {expected}");
    }
    Ok(())
}
