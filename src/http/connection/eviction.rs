//! Closes connections to free capacity for new clients.
//!
//! A client without an API key has no quota, and a shared one would let it lock out sign-ins and
//! probes. So when a limit is reached, the least recently active connections are closed instead.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

/// Eviction starts at this share of the connection limit, and frees connections down to the next.
const HIGH_WATER_PERCENT: usize = 95;
const LOW_WATER_PERCENT: usize = 90;
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// Time for a new connection to send its first request.
const FIRST_REQUEST_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// Time for a response to be written. It is short because it bounds how fast the backlog drains.
const RESPONSE_GRACE_PERIOD: Duration = Duration::from_millis(100);
/// Longer than any database timeout.
const INACTIVITY_MIN: Duration = Duration::from_secs(5);
/// Large responses to unauthenticated requests that may be unsent at once.
const PUBLIC_RESPONSES_MAX: usize = 128;

/// The open connections of all workers.
pub struct Registry {
    pub connections_max: usize,
    entries: Mutex<Entries>,
}

/// An entry expires when its connection or its response is dropped.
#[derive(Default)]
struct Entries {
    connections: Vec<Weak<Activity>>,
    /// Oldest first.
    public_responses: VecDeque<Weak<PublicResponse>>,
    evicted_count: usize,
}

/// A large unsent response to an unauthenticated request.
pub struct PublicResponse(Arc<Activity>);

/// One connection's state, as eviction needs it.
#[derive(Default)]
pub struct Activity {
    state: Mutex<State>,
    eviction: Notify,
}

#[derive(Clone, Copy)]
struct State {
    opened_at: Instant,
    last_active_at: Instant,
    /// Some request on this connection has been authenticated.
    is_authenticated: bool,
    is_handling_request: bool,
    has_had_request: bool,
}

impl Registry {
    pub fn new(connections_max: usize) -> Self {
        Self { connections_max, entries: Mutex::default() }
    }

    pub fn register_connection(&self) -> Arc<Activity> {
        let activity = Arc::default();
        self.entries.lock().connections.push(Arc::downgrade(&activity));
        activity
    }

    /// Above `PUBLIC_RESPONSES_MAX`, this closes the connection of the oldest response.
    pub(super) fn register_public_response(&self, activity: Arc<Activity>) -> Arc<PublicResponse> {
        let response = Arc::new(PublicResponse(activity));
        let mut entries = self.entries.lock();
        entries.public_responses.retain(|response| response.strong_count() > 0);
        entries.public_responses.push_back(Arc::downgrade(&response));
        if entries.public_responses.len() > PUBLIC_RESPONSES_MAX
            && let Some(oldest) =
                entries.public_responses.pop_front().and_then(|entry| entry.upgrade())
        {
            oldest.0.eviction.notify_one();
            entries.evicted_count += 1;
        }
        response
    }

    /// Runs until it is dropped.
    pub async fn run_eviction(&self) {
        let mut last_warning_at: Option<Instant> = None;
        loop {
            sleep(SWEEP_INTERVAL).await;
            self.evict_if_nearly_full();
            if last_warning_at.is_some_and(|time| time.elapsed() < WARNING_INTERVAL) {
                continue;
            }
            let evicted_count = std::mem::take(&mut self.entries.lock().evicted_count);
            if evicted_count > 0 {
                log::warn!(
                    "closed {evicted_count} idle or slow connections, unauthenticated ones first, \
                     to stay within {} connections and {PUBLIC_RESPONSES_MAX} unread public responses",
                    self.connections_max
                );
                last_warning_at = Some(Instant::now());
            }
        }
    }

    fn evict_if_nearly_full(&self) {
        let mut entries = self.entries.lock();
        entries.connections.retain(|activity| activity.strong_count() > 0);
        let open_count = entries.connections.len();
        if open_count < self.connections_max * HIGH_WATER_PERCENT / 100 {
            return;
        }
        let now = Instant::now();
        let mut candidates: Vec<_> = entries
            .connections
            .iter()
            .filter_map(Weak::upgrade)
            .map(|activity| (activity.copy_state(), activity))
            .filter(|(state, _)| state.is_evictable(now))
            .collect();
        candidates
            .sort_unstable_by_key(|(state, _)| (state.is_authenticated, state.last_active_at));
        candidates.truncate(open_count - self.connections_max * LOW_WATER_PERCENT / 100);
        candidates.iter().for_each(|(_, activity)| activity.eviction.notify_one());
        entries.evicted_count += candidates.len();
    }
}

impl Default for State {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            opened_at: now,
            last_active_at: now,
            is_authenticated: false,
            is_handling_request: false,
            has_had_request: false,
        }
    }
}

impl State {
    fn is_evictable(self, now: Instant) -> bool {
        let inactivity = now - self.last_active_at;
        match (self.is_authenticated, self.is_handling_request) {
            (false, false) if self.has_had_request => inactivity >= RESPONSE_GRACE_PERIOD,
            (false, false) => now - self.opened_at >= FIRST_REQUEST_GRACE_PERIOD,
            (false, true) | (true, false) => inactivity >= INACTIVITY_MIN,
            (true, true) => false,
        }
    }
}

impl Activity {
    /// Returns when the connection must be closed. It never interrupts an authenticated request,
    /// which may have begun since the connection was chosen.
    pub async fn wait_for_eviction(&self) {
        loop {
            self.eviction.notified().await;
            let state = self.copy_state();
            if !(state.is_authenticated && state.is_handling_request) {
                return;
            }
        }
    }

    fn copy_state(&self) -> State {
        *self.state.lock()
    }

    pub(super) fn set_handling_request(&self, is_handling_request: bool) {
        let mut state = self.state.lock();
        state.is_handling_request = is_handling_request;
        state.has_had_request = true;
        state.last_active_at = Instant::now();
    }

    pub(super) fn set_authenticated(&self) {
        self.state.lock().is_authenticated = true;
    }

    /// A client that is reading a long response is not idle.
    pub(super) fn record_write(&self) {
        self.state.lock().last_active_at = Instant::now();
    }
}
