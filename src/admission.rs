//! Admission control: the quotas, concurrency limits and rate limits that bound the work in
//! progress, and keep a busy principal from taking all of it. `docs/limits.md` lists them.
//!
//! The rate limit on rejections is shared by all instances, so it is a rule: `rules::rejection`.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use chrono::{TimeDelta, Utc};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::{Error, PrincipalId, RateLimit, Result, WindowCounter};

/// The memory budget for all requests that are arriving, queued or being responded to.
const BYTES_MAX: usize = 64 << 20;
/// What a request reserves before its body. It limits one principal to 2,048 concurrent requests.
const REQUEST_BYTES: usize = 16 << 10;
/// No response reserves more, so that even the largest can be admitted.
const RESPONSE_BYTES_MAX: usize = BYTES_MAX / 4;
/// After a database operation this slow, a longer queue would only time out with unknown outcomes.
/// So the principal is throttled.
const SLOW_REQUEST_THRESHOLD: Duration = Duration::from_secs(1);
const THROTTLE_DURATION: Duration = Duration::from_secs(10);
const THROTTLED_REQUESTS_MAX: usize = 128;
/// Each principal can always compete for one of the store's eight readers. Further concurrent reads
/// of all principals share this many, so that a few principals' slow reads leave readers free.
const EXTRA_READERS_MAX: usize = 3;
const SESSION_READERS_MAX: usize = 2;
const READ_PERMIT_TIMEOUT: Duration = Duration::from_secs(4);
/// One principal's queued writes other than commands: sign-ins, API key changes and retries.
const TASKS_PER_PRINCIPAL_MAX: usize = 2;
const TASK_PERMIT_TIMEOUT: Duration = Duration::from_secs(3);
const SIGN_IN_RATE_LIMIT: RateLimit = RateLimit { count_max: 60, window: TimeDelta::minutes(1) };
/// A parsed spreadsheet takes far more memory than its bytes, so few are open at once.
const OPEN_FILES_MAX: usize = 2;
const FILE_PERMIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Each handshake may buffer 64 KiB from an unauthenticated client.
pub static TLS_HANDSHAKES: Semaphore = Semaphore::const_new(512);
/// Connections whose read buffer has grown for a very long request head. Others stop reading.
pub static LARGE_READ_BUFFERS: Semaphore = Semaphore::const_new(256);
/// Parsing a large body takes several times its size, and its validation errors may take far more.
pub static BODY_PARSERS: Semaphore = Semaphore::const_new(4);

#[derive(Default)]
pub struct Admission {
    shared: Arc<SharedLimits>,
    quotas: Mutex<HashMap<PrincipalId, Arc<Quota>>>,
}

/// The limits across all principals.
#[derive(Default)]
struct SharedLimits {
    reserved_bytes: AtomicUsize,
    extra_readers: Permits<EXTRA_READERS_MAX>,
    session_readers: Permits<SESSION_READERS_MAX>,
    open_files: Permits<OPEN_FILES_MAX>,
}

/// One principal's share. Its permits are acquired before the shared ones, which limits how many of
/// its requests queue ahead of another principal's.
#[derive(Default)]
pub struct Quota {
    shared: Arc<SharedLimits>,
    reserved_bytes: AtomicUsize,
    request_count: AtomicUsize,
    last_slow_request_at: Mutex<Option<Instant>>,
    first_reader: Permits<1>,
    extra_readers: Permits<EXTRA_READERS_MAX>,
    tasks: Permits<TASKS_PER_PRINCIPAL_MAX>,
    open_files: Permits<OPEN_FILES_MAX>,
    sign_ins: Mutex<WindowCounter>,
}

/// One request's bytes, which count against a quota until this is dropped.
pub struct MemoryReservation {
    quota: Arc<Quota>,
    bytes: usize,
}

impl Admission {
    pub fn get_quota(&self, principal_id: &PrincipalId) -> Arc<Quota> {
        let create_quota = || Arc::new(Quota { shared: self.shared.clone(), ..Quota::default() });
        self.quotas.lock().entry(principal_id.clone()).or_insert_with(create_quota).clone()
    }

    /// For looking up a session or sign-in link, so that invalid ones delay no other request.
    pub async fn acquire_session_permit(&self) -> Result<OwnedSemaphorePermit> {
        self.shared
            .session_readers
            .acquire(READ_PERMIT_TIMEOUT, "Too many sign-ins are being checked")
            .await
    }

    pub fn reserved_bytes(&self) -> usize {
        self.shared.reserved_bytes.load(Relaxed)
    }
}

impl Quota {
    /// Admits one request, or rejects it at once.
    pub fn admit(self: &Arc<Self>) -> Result<MemoryReservation> {
        let request_count = self.request_count.fetch_add(1, Relaxed);
        let mut reservation = MemoryReservation { quota: self.clone(), bytes: 0 };
        if request_count >= THROTTLED_REQUESTS_MAX && self.is_throttled() {
            return Err(Error::unavailable(&format!(
                "This API key is limited to {THROTTLED_REQUESTS_MAX} concurrent requests for {} s, \
                 because a database operation took over {} s",
                THROTTLE_DURATION.as_secs(),
                SLOW_REQUEST_THRESHOLD.as_secs()
            )));
        }
        reservation.add(REQUEST_BYTES)?;
        Ok(reservation)
    }

    fn is_throttled(&self) -> bool {
        self.last_slow_request_at.lock().is_some_and(|time| time.elapsed() < THROTTLE_DURATION)
    }

    /// Awaits `operation`, and throttles this principal for `THROTTLE_DURATION` if it exceeds
    /// `SLOW_REQUEST_THRESHOLD`.
    pub async fn track_store_latency<T>(&self, operation: impl Future<Output = T>) -> T {
        let started_at = Instant::now();
        let result = operation.await;
        if started_at.elapsed() > SLOW_REQUEST_THRESHOLD {
            *self.last_slow_request_at.lock() = Some(Instant::now());
        }
        result
    }

    pub async fn acquire_read_permits(&self) -> Result<Vec<OwnedSemaphorePermit>> {
        let cause = "This API key has too many reads in progress";
        let acquire_extra = async {
            let own = self.extra_readers.acquire(READ_PERMIT_TIMEOUT, cause).await?;
            Ok(vec![own, self.shared.extra_readers.acquire(READ_PERMIT_TIMEOUT, cause).await?])
        };
        tokio::select! {
            biased;
            first = self.first_reader.acquire(READ_PERMIT_TIMEOUT, cause) => Ok(vec![first?]),
            extra = acquire_extra => extra,
        }
    }

    pub async fn acquire_write_permit(&self) -> Result<OwnedSemaphorePermit> {
        self.tasks
            .acquire(TASK_PERMIT_TIMEOUT, "This API key has too many writes in progress")
            .await
    }

    /// For reading or writing one spreadsheet.
    pub async fn acquire_file_permits(&self) -> Result<[OwnedSemaphorePermit; 2]> {
        let cause = "Too many files are being read or written";
        let own = self.open_files.acquire(FILE_PERMIT_TIMEOUT, cause).await?;
        Ok([own, self.shared.open_files.acquire(FILE_PERMIT_TIMEOUT, cause).await?])
    }

    /// Counts one sign-in, or fails with `rate_limited`.
    pub fn count_sign_in(&self) -> Result<()> {
        self.sign_ins.lock().increment(SIGN_IN_RATE_LIMIT, Utc::now()).map_err(
            |retry_after_seconds| {
                let count = SIGN_IN_RATE_LIMIT.count_max;
                Error::rate_limited(
                    &format!("This API key has signed in {count} times within a minute"),
                    retry_after_seconds,
                )
            },
        )
    }

    /// A principal may reserve as much as then remains free. So one busy principal gets half, two
    /// get a third each, and however many there are, capacity remains for another.
    fn reserve(&self, bytes: usize) -> Result<()> {
        let own_bytes = self.reserved_bytes.fetch_add(bytes, Relaxed);
        let total_bytes = self.shared.reserved_bytes.fetch_add(bytes, Relaxed);
        if own_bytes + bytes <= BYTES_MAX.saturating_sub(total_bytes + bytes) {
            return Ok(());
        }
        self.release(bytes);
        Err(Error::unavailable(if own_bytes > total_bytes / 2 {
            "This API key has too many requests in progress"
        } else {
            "The server is overloaded"
        }))
    }

    fn release(&self, bytes: usize) {
        self.reserved_bytes.fetch_sub(bytes, Relaxed);
        self.shared.reserved_bytes.fetch_sub(bytes, Relaxed);
    }
}

impl MemoryReservation {
    /// Bytes are reserved as they arrive, so a client that stalls holds only what it has sent.
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.quota.reserve(bytes)?;
        self.bytes += bytes;
        Ok(())
    }

    /// The response reuses the reservation of the request's body, which has been freed by now.
    pub fn resize_for_response(&mut self, response_bytes: usize) -> Result<()> {
        match response_bytes.min(RESPONSE_BYTES_MAX).saturating_sub(self.bytes) {
            0 => Ok(()),
            extra_bytes => self.add(extra_bytes),
        }
    }
}

impl Drop for MemoryReservation {
    fn drop(&mut self) {
        self.quota.release(self.bytes);
        self.quota.request_count.fetch_sub(1, Relaxed);
    }
}

/// A semaphore that has `COUNT` permits.
struct Permits<const COUNT: usize>(Arc<Semaphore>);

impl<const COUNT: usize> Default for Permits<COUNT> {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(COUNT)))
    }
}

impl<const COUNT: usize> Permits<COUNT> {
    /// After `timeout`, fails with `unavailable` and `cause`.
    async fn acquire(&self, timeout: Duration, cause: &str) -> Result<OwnedSemaphorePermit> {
        match tokio::time::timeout(timeout, self.0.clone().acquire_owned()).await {
            Ok(Ok(permit)) => Ok(permit),
            _ => Err(Error::unavailable(cause)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_quota(admission: &Admission, name: &str) -> Arc<Quota> {
        admission.get_quota(&name.to_owned().into())
    }

    fn exhaust_quota(admission: &Admission, name: &str) -> Vec<MemoryReservation> {
        let quota = get_quota(admission, name);
        std::iter::from_fn(|| quota.admit().ok()).collect()
    }

    #[test]
    fn each_busy_principal_leaves_half_of_the_free_memory() {
        let admission = Admission::default();
        let reservations = ["a", "b", "c"].map(|name| exhaust_quota(&admission, name));
        assert_eq!(reservations.each_ref().map(Vec::len), [2048, 1024, 512]);
        assert!(get_quota(&admission, "idle").admit().is_ok());
    }

    #[actix_web::test]
    async fn idle_principal_gets_a_file_permit_ahead_of_a_backlog() {
        let (admission, order) = (Admission::default(), Mutex::new(Vec::new()));
        let open_file = async |name| {
            let _permits = get_quota(&admission, name).acquire_file_permits().await.unwrap();
            order.lock().push(name);
            tokio::task::yield_now().await;
        };
        futures_util::future::join_all(["busy"; 20].into_iter().chain(["idle"]).map(open_file))
            .await;
        assert!(order.lock()[..4].contains(&"idle"));
    }

    #[actix_web::test]
    async fn slow_store_response_throttles_only_that_principal() {
        let admission = Admission::default();
        let slow = get_quota(&admission, "slow");
        slow.track_store_latency(async {}).await;
        assert_eq!(exhaust_quota(&admission, "slow").len(), 2048);

        slow.track_store_latency(tokio::time::sleep(SLOW_REQUEST_THRESHOLD)).await;
        assert_eq!(
            ["slow", "other"].map(|name| exhaust_quota(&admission, name).len()),
            [128, 2048]
        );

        *slow.last_slow_request_at.lock() = Instant::now().checked_sub(THROTTLE_DURATION);
        assert_eq!(exhaust_quota(&admission, "slow").len(), 2048);
    }

    #[test]
    fn rejected_and_finished_requests_reserve_nothing() {
        let admission = Admission::default();
        let mut reservation = get_quota(&admission, "a").admit().unwrap();
        assert!(reservation.add(BYTES_MAX).is_err());
        assert_eq!(admission.reserved_bytes(), REQUEST_BYTES);
        reservation.resize_for_response(2 * BYTES_MAX).unwrap();
        drop(reservation);
        assert_eq!(admission.reserved_bytes(), 0);
    }
}
