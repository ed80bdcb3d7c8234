//! Makes the allocator release freed memory at once, while the process is large.
//!
//! mimalloc retains it for some seconds. That makes large saves a third cheaper, but under overload
//! it adds well over 100 MB.

use std::{fs, time::Duration};

use mimalloc::sys::mi_option_purge_delay;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const PURGE_ABOVE_KIB: u64 = 192 << 10;
const RETAIN_BELOW_KIB: u64 = 128 << 10;

pub(super) async fn run_purge_control() {
    let default_delay = mimalloc::option_get(mi_option_purge_delay);
    let mut is_purging = false;
    loop {
        let limit = if is_purging { RETAIN_BELOW_KIB } else { PURGE_ABOVE_KIB };
        if read_resident_kib().is_some_and(|resident| is_purging != (resident > limit)) {
            is_purging = !is_purging;
            // Pages whose purge is already scheduled would be skipped once the delay is 0.
            mimalloc::collect(true);
            mimalloc::option_set(mi_option_purge_delay, if is_purging { 0 } else { default_delay });
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn read_resident_kib() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    line.trim_end_matches("kB").trim().parse().ok()
}
