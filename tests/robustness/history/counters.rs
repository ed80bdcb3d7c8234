//! Named event counters for a run.

use std::{collections::BTreeMap, fmt};

#[derive(Default)]
pub struct Counters(BTreeMap<String, u64>);

impl Counters {
    pub fn increment(&mut self, name: impl Into<String>) {
        *self.0.entry(name.into()).or_default() += 1;
    }

    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn extend(&mut self, other: Self) {
        other.0.into_iter().for_each(|(name, count)| *self.0.entry(name).or_default() += count);
    }

    /// Asserts that the run exercised each of these cases; otherwise a pass would prove nothing.
    pub fn assert_coverage(&self) {
        for name in [
            "acknowledged writes: kept",
            "acknowledged writes: dropped by a restore or failover",
            "delivery: Delayed until its grant was superseded",
            "outcome: replayed",
            "outcome: unknown",
            "outcome: rejected, epoch_ended",
            "outcome: rejected, invalid_token",
        ] {
            assert!(self.get(name) > 0, "the run had no case of {name:?}\n{self}");
        }
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, count)| writeln!(formatter, "{count:>9}  {name}"))
    }
}
