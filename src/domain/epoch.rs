//! An epoch is a period in which the store's history is known to be continuous.

use super::{EpochId, Event, EventKind, Generation, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Epoch {
    pub id: EpochId,
    /// Built-in generations start above this.
    pub floor: Generation,
}

impl Epoch {
    /// The floor comes from the clock, since a restore can lose high-water generations. The value
    /// fits a spreadsheet's 15 digits. Safety depends on the epoch's id alone.
    pub fn compute_next_floor(previous_floor: Generation, now: Time) -> Generation {
        previous_floor.max(now.timestamp_millis().saturating_mul(100).into())
    }
}

/// Why an epoch starts. Each name is a public audit `reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum EpochCause {
    First,
    Manual,
    Unsealed,
    Rewound,
    DatabaseRestarted,
    DatabaseRecovered,
    DatabaseRestored,
}

impl EpochCause {
    pub fn describe(self) -> &'static str {
        match self {
            Self::First => "the store is new",
            Self::Manual => "an operator requested it",
            Self::Unsealed => "the server crashed, or the store's files were copied or changed",
            Self::Rewound => "the store reverted to an earlier state while it was being served",
            Self::DatabaseRestarted => "PostgreSQL restarted, or is another server",
            Self::DatabaseRecovered => {
                "PostgreSQL crashed, was promoted or came from a base backup"
            }
            Self::DatabaseRestored => "the tables were restored from a dump or a copy",
        }
    }

    pub fn to_event(self, epoch: EpochId, now: Time) -> Event {
        Event {
            reason: Some(self.to_string()),
            detail: Some(format!("A new epoch began because {}.", self.describe())),
            ..Event::new(EventKind::EpochStarted, epoch, now)
        }
    }
}
