//! Newtypes for ids, generations and revision numbers, so that one cannot be passed as another.
//! Each serializes as the string or integer that it wraps.

use std::{fmt, ops::Range, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Error, Result};

macro_rules! define_newtype {
    ($(#[$attribute:meta])* $name:ident($inner:ty) from $source:ty) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name($inner);

        impl From<$source> for $name {
            fn from(value: $source) -> Self {
                Self(value.into())
            }
        }

        impl FromStr for $name {
            type Err = <$source as FromStr>::Err;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse::<$source>().map(Self::from)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

macro_rules! define_text_ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        define_newtype!($(#[$doc])* $name(Arc<str>) from String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }
    )*};
}

macro_rules! define_counters {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        define_newtype!($(#[$doc])* #[derive(Copy)] $name(i64) from i64);

        impl $name {
            /// Precedes the first value, which is 1.
            pub const ZERO: Self = Self(0);
            pub const FIRST: Self = Self(1);

            pub const fn get(self) -> i64 {
                self.0
            }

            pub fn next(self) -> Self {
                Self(self.0.saturating_add(1))
            }

            pub fn previous(self) -> Self {
                Self(self.0.saturating_sub(1))
            }
        }
    )*};
}

define_text_ids! {
    /// A UUIDv7, so ids sort by creation time.
    DraftId;
    EpochId;
    /// See [`super::compute_grant_id`].
    GrantId;
    PrincipalId;
    /// The surrogate key of an outbox row.
    DeliveryId;
}

define_counters! {
    /// The fencing number. A draft accepts no generation below the highest that it has accepted.
    Generation;
    RevisionNumber;
    /// Audit events are numbered in commit order, with no gaps.
    EventId;
}

pub fn generate_id<Id: From<String>>() -> Id {
    uuid::Uuid::now_v7().to_string().into()
}

impl DraftId {
    /// Returns `not_found` unless `text` is a UUID, so that text with NUL never reaches a database.
    pub fn from_request(text: &str) -> Result<Self> {
        uuid::Uuid::try_parse(text).map_err(|_| Error::draft_not_found())?;
        Ok(Self(text.into()))
    }
}

impl Generation {
    /// The largest integer that a JSON number holds exactly. Generations never wrap.
    pub const MAX: Self = Self((1 << 53) - 1);

    pub fn is_grantable(self) -> bool {
        (Self::FIRST..=Self::MAX).contains(&self)
    }
}

impl EventId {
    pub const MAX: Self = Self(i64::MAX);
    pub const ALL: Range<Self> = Self::FIRST..Self::MAX;
}
