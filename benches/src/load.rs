//! Closed-loop load: each client starts its next operation when the previous one has completed.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use futures_util::{TryStreamExt, stream::FuturesUnordered};
use hdrhistogram::Histogram;

pub const CONNECTION_COUNT: usize = 64;
/// The number of lines in a standard order.
pub const LINE_COUNT: usize = 20;

/// When clients stop starting operations. Those in progress complete, and are counted.
#[derive(Clone, Copy, Debug)]
pub enum StopCondition {
    Elapsed(Duration),
    Count(usize),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LoadStats {
    pub operation_count: u64,
    /// Operations per second.
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl LoadStats {
    pub fn new(operation_count: u64, rate: f64, latencies_us: &Histogram<u64>) -> Self {
        let get_quantile_ms = |quantile| latencies_us.value_at_quantile(quantile) as f64 / 1000.0;
        Self { operation_count, rate, p50_ms: get_quantile_ms(0.5), p99_ms: get_quantile_ms(0.99) }
    }
}

/// Repeats `operation` on all `clients` concurrently. It receives a client and the operation's
/// index, and must fail on an unexpected response. The first error ends the run.
pub async fn run_load<Client>(
    clients: &mut [Client],
    stop_condition: StopCondition,
    operation: impl AsyncFn(&mut Client, usize) -> anyhow::Result<()>,
) -> anyhow::Result<LoadStats> {
    let latencies_us = RefCell::new(Histogram::new(3)?);
    let next_index = Cell::new(0);
    let run_start = Instant::now();
    let run_client = async |client: &mut Client| loop {
        let index = next_index.replace(next_index.get() + 1);
        let operation_start = Instant::now();
        let should_stop = match stop_condition {
            StopCondition::Elapsed(duration) => operation_start - run_start >= duration,
            StopCondition::Count(count) => index >= count,
        };
        if should_stop {
            return anyhow::Ok(());
        }
        operation(client, index).await?;
        let latency_us = u64::try_from(operation_start.elapsed().as_micros())?;
        latencies_us.borrow_mut().record(latency_us)?;
    };
    let client_loops: FuturesUnordered<_> = clients.iter_mut().map(run_client).collect();
    client_loops.try_collect::<()>().await?;

    let latencies_us = latencies_us.into_inner();
    let operation_count = latencies_us.len();
    let rate = operation_count as f64 / run_start.elapsed().as_secs_f64();
    Ok(LoadStats::new(operation_count, rate, &latencies_us))
}

/// Returns NaN if `values` is empty.
pub fn compute_median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => (values[(count - 1) / 2] + values[count / 2]) / 2.0,
    }
}
