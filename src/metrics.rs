//! Prometheus metrics. No label contains merchant data or a client-supplied value.

use std::time::Duration;

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::domain::{Event, EventId, EventKind};

type ReasonCounters = Family<[(&'static str, String); 1], Counter>;
type RouteLabels = [(&'static str, &'static str); 2];
type StatusLabel = [(&'static str, u16); 1];

const TAKEOVER_REASONS: &[&str] = &["expired", "forced", "higher_generation", "new_epoch"];
const REJECTION_REASONS: &[&str] = &[
    "token_required",
    "invalid_token",
    "draft_deleted",
    "epoch_ended",
    "stale_token",
    "draft_not_open",
    "grant_ended",
    "generation_reused",
    "revision_required",
    "revision_mismatch",
];

pub struct Metrics {
    requests: Family<(RouteLabels, StatusLabel), Counter>,
    request_seconds: Family<RouteLabels, Histogram>,
    takeovers: ReasonCounters,
    rejections: ReasonCounters,
    epoch_changes: ReasonCounters,
    pub queue_depth: Gauge,
    pub bytes_in_progress: Gauge,
    pub batch_size: Histogram,
    pub oldest_undelivered_seconds: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let build_histogram = || Histogram::new(exponential_buckets(0.0005, 2.0, 15));
        Self {
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(build_histogram),
            takeovers: create_zeroed_counters(TAKEOVER_REASONS),
            rejections: create_zeroed_counters(REJECTION_REASONS),
            epoch_changes: Family::default(),
            queue_depth: Gauge::default(),
            bytes_in_progress: Gauge::default(),
            batch_size: Histogram::new(exponential_buckets(1.0, 2.0, 10)),
            oldest_undelivered_seconds: Gauge::default(),
        }
    }
}

/// Prometheus computes no increase for a series that first appears at 1.
fn create_zeroed_counters(reasons: &[&str]) -> ReasonCounters {
    let family = ReasonCounters::default();
    for reason in reasons {
        drop(family.get_or_create(&[("reason", (*reason).to_owned())]));
    }
    family
}

impl Metrics {
    pub fn count_request(
        &self,
        method: &'static str,
        route: &'static str,
        status: u16,
        duration: Duration,
    ) {
        let route = [("method", method), ("route", route)];
        self.requests.get_or_create(&(route, [("status", status)])).inc();
        self.request_seconds.get_or_create(&route).observe(duration.as_secs_f64());
    }

    /// `event` must have been committed.
    pub fn count_event(&self, event: &Event) {
        let family = match event.kind {
            EventKind::Takeover => &self.takeovers,
            EventKind::Rejection => &self.rejections,
            EventKind::EpochStarted if event.id > EventId::FIRST => &self.epoch_changes,
            _ => return,
        };
        family.get_or_create(&[("reason", event.reason.clone().unwrap_or_default())]).inc();
    }

    /// Encodes every metric in the OpenMetrics text format.
    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("draftfence");
        registry.register("http_requests", "HTTP requests handled", self.requests.clone());
        let help = "Time from a request to the start of its response";
        registry.register("http_request_duration_seconds", help, self.request_seconds.clone());
        registry.register("takeovers", "Grants that displaced another", self.takeovers.clone());
        registry.register("rejections", "Fenced requests rejected", self.rejections.clone());
        let help = "Epochs that this instance started";
        registry.register("epoch_changes", help, self.epoch_changes.clone());
        registry.register("queue_depth", "Commands queued for commit", self.queue_depth.clone());
        let help = "Memory reserved for request and response bodies";
        registry.register("in_progress_bytes", help, self.bytes_in_progress.clone());
        registry.register("batch_size", "Commands per transaction", self.batch_size.clone());
        let help = "Age of the oldest undelivered webhook message, or 0";
        let gauge = self.oldest_undelivered_seconds.clone();
        registry.register("oldest_undelivered_seconds", help, gauge);
        let mut output = String::new();
        text::encode(&mut output, &registry).map(|()| output)
    }
}
