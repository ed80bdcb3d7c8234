//! Fixed-window rate limits. A window starts with its first event. The limits themselves are in
//! `admission` (sign-ins) and `rules::rejection` (rejections).

use chrono::TimeDelta;

use super::Time;

#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    pub count_max: i64,
    pub window: TimeDelta,
}

/// The default value has no open window.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WindowCounter {
    pub count: i64,
    pub window_ends_at: Time,
}

impl WindowCounter {
    /// Counts one event. At the limit, it instead returns the seconds left in the window.
    pub fn increment(&mut self, limit: RateLimit, now: Time) -> Result<(), i64> {
        let remaining = self.window_ends_at - now;
        // More than two windows remain only after the clock was set back.
        if remaining <= TimeDelta::zero() || remaining > limit.window * 2 {
            *self = Self { count: 0, window_ends_at: now + limit.window };
        }
        if self.count >= limit.count_max {
            return Err((remaining + TimeDelta::microseconds(999_999)).num_seconds());
        }
        self.count += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counter_rejects_past_the_limit_until_its_window_ends() {
        let limit = RateLimit { count_max: 2, window: TimeDelta::seconds(60) };
        let start = chrono::Utc::now();
        let mut counter = WindowCounter::default();
        for (elapsed_ms, expected) in [
            (0, Ok(())),
            (10_000, Ok(())),
            (10_000, Err(50)),
            (59_999, Err(1)),
            (60_000, Ok(())),
            (60_000, Ok(())),
            (60_000, Err(60)),
            (-3_600_000, Ok(())),
        ] {
            let now = start + TimeDelta::milliseconds(elapsed_ms);
            assert_eq!(counter.increment(limit, now), expected, "at {elapsed_ms} ms");
        }
    }
}
