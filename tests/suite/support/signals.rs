//! Sends signals to processes that a test started.

use std::{fmt::Display, fs, process::Command};

use super::wait_until;

/// Sends a signal such as `TERM` through `shell`. Returns false if any process had already exited.
pub fn send(mut shell: Command, name: &str, process_ids: &[impl Display]) -> bool {
    let ids: Vec<_> = process_ids.iter().map(ToString::to_string).collect();
    let kill = shell.args(["-c", &format!("kill -{name} {}", ids.join(" "))]).output().unwrap();
    // `kill` only queues the signal: under load, a thread can still commit after it returns.
    if name == "STOP" {
        wait_until("every thread stops", || ids.iter().all(|id| is_stopped(id)).then_some(()));
    }
    kill.status.success()
}

/// Returns whether every thread of `process_id` is stopped or has exited.
fn is_stopped(process_id: &str) -> bool {
    let threads = fs::read_dir(format!("/proc/{process_id}/task")).into_iter().flatten().flatten();
    threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok())
        .all(|status| status.contains("State:\tT") || status.contains("State:\tZ"))
}
