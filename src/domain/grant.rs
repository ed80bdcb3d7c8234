//! Grants: the right of one holder to write one draft at one generation.

use chrono::TimeDelta;

use super::{DraftId, EpochId, EventId, Generation, GrantId, Time, digest};

/// The name of this service's own token authority.
pub const BUILTIN: &str = "builtin";
pub const LEASE_SECONDS_DEFAULT: i64 = 300;
pub const LEASE_SECONDS_MAX: i64 = 86_400;

/// The grant that holds a draft. Its generation is the draft's high-water generation.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub id: GrantId,
    pub epoch: EpochId,
    pub holder: String,
    pub lease_seconds: i64,
    pub expires_at: Time,
}

impl Grant {
    pub fn extend_lease(&mut self, now: Time) {
        self.expires_at = now + TimeDelta::seconds(self.lease_seconds);
    }
}

/// Identifies the latest grant of `generation` on a draft before an audit event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GrantReference {
    pub draft_id: DraftId,
    pub generation: Generation,
    /// `EventId::MAX` for the draft's current grant.
    pub before_event_id: EventId,
}

/// The id covers `epoch` and `holder`, so that an external authority that repeats a `jti` still
/// cannot give a generation a second owner or carry it into a new epoch.
pub fn compute_grant_id(epoch: &EpochId, holder: &str, jti: &str) -> GrantId {
    let digest = digest::hash_parts([epoch.as_str(), holder, jti]);
    uuid::Uuid::from_bytes(digest::truncate_to_128_bits(&digest)).simple().to_string().into()
}

/// The `jti` of a built-in grant. It is deterministic, so that a retry gets the same token.
pub fn format_builtin_jti(draft_id: &DraftId, generation: Generation) -> String {
    format!("{draft_id}.{generation}")
}
