//! Shared code of the benchmarks. Every measured system is a separate process on loopback.

pub mod chart;
pub mod comparison;
pub mod http;
pub mod load;
pub mod order_content;
pub mod peers;
pub mod postgres;
pub mod process;
pub mod results;
pub mod server;
pub mod sign_in;

use anyhow::ensure;
use pico_args::Arguments;

const WORKSPACE_ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Returns the command-line arguments. Cargo runs a benchmark in `benches`, so this also changes to
/// the workspace root, against which relative paths in the arguments are resolved.
pub fn read_arguments() -> anyhow::Result<Arguments> {
    std::env::set_current_dir(WORKSPACE_ROOT)?;
    Ok(Arguments::from_env())
}

/// Fails if an argument is left unparsed, except the `--bench` that Cargo appends.
pub fn reject_unknown_arguments(arguments: Arguments) -> anyhow::Result<()> {
    let mut unknown = arguments.finish();
    unknown.retain(|argument| argument != "--bench");
    ensure!(unknown.is_empty(), "unknown arguments: {unknown:?}");
    Ok(())
}

/// Runs `future` on the current thread only, which leaves the other cores to the measured system.
pub fn block_on<T>(future: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future)
}
