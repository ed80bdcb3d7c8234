//! A draft's state, apart from its content.

use serde::{Deserialize, Serialize};

use super::{
    Amount, DraftId, EpochId, Generation, Grant, RevisionNumber, Summary, Time,
    digest::{self, Digest},
    schema,
};

/// After this many consecutive grants have expired, the work queue skips a draft.
pub const STUCK_EXPIRY_COUNT: i64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Open,
    Submitted,
    Approved,
    Declined,
    Cancelled,
    Deleted,
}

impl Status {
    /// Whether a merchant may still edit or decide the draft.
    pub fn is_undecided(self) -> bool {
        matches!(self, Self::Open | Self::Submitted)
    }

    pub fn was_approved(self) -> bool {
        matches!(self, Self::Approved | Self::Cancelled)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub id: DraftId,
    pub number: String,
    pub merchant: String,
    pub reference: Option<String>,
    pub authority: String,
    pub status: Status,
    /// The store's epoch when the draft was read.
    pub epoch: EpochId,
    pub high_water_generation: Generation,
    /// The grant at the high-water generation, until it ends. It may be from an earlier epoch.
    pub grant: Option<Grant>,
    /// The number of consecutive grants that expired, not counting `grant`.
    pub expired_grants: i64,
    /// A lower bound on the time from which the work queue may return the draft; `None` if never.
    /// A save does not advance it, to avoid an index update. A claim corrects it.
    pub claimable_at: Option<Time>,
    pub revision: RevisionNumber,
    pub etag: String,
    pub summary: Summary,
    /// The last revision that a merchant wrote by editing.
    pub edited_revision: Option<RevisionNumber>,
    /// The last revision that a merchant edited or returned.
    pub reviewed_revision: Option<RevisionNumber>,
    pub feedback: Option<String>,
    pub created_at: Time,
    pub updated_at: Time,
}

impl Draft {
    /// Random rather than sequential, since a restore would repeat a counter.
    pub fn generate_number() -> String {
        format!("PO-{}", digest::generate_random_text(8))
    }

    /// The grant that may write. A new epoch ends all earlier grants without updating their rows.
    pub fn current_grant(&self) -> Option<&Grant> {
        self.grant.as_ref().filter(|grant| grant.epoch == self.epoch)
    }

    pub fn find_live_lease(&self, now: Time) -> Option<&Grant> {
        self.current_grant().filter(|grant| now < grant.expires_at)
    }

    pub fn is_stuck(&self, now: Time) -> bool {
        self.count_consecutive_expiries(now) >= STUCK_EXPIRY_COUNT
    }

    /// Returns 0 until the latest grant's lease has expired.
    pub fn count_consecutive_expiries(&self, now: Time) -> i64 {
        match &self.grant {
            Some(grant) if now < grant.expires_at => 0,
            Some(_) => self.expired_grants + 1,
            None => self.expired_grants,
        }
    }
}

/// The etag includes the content's digest, since a restore can repeat a revision number.
pub fn format_etag(revision: RevisionNumber, content_digest: &Digest) -> String {
    format!("{revision}-{:016x}", digest::truncate_to_u64(content_digest))
}

pub fn parse_etag_revision(etag: &str) -> Option<RevisionNumber> {
    let (number, _digest) = etag.split_once('-')?;
    number.parse().ok()
}

/// The etags that a client accepts as current. Empty if the request has no precondition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IfMatch(pub Vec<String>);

impl IfMatch {
    /// Accepts a list of etags, each quoted, bare or weak. `*` is no precondition.
    pub fn parse(header: &str) -> Self {
        let etags = header.split(',').map(str::trim).filter(|etag| *etag != "*");
        let etags = etags.map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        // An empty etag is kept: it matches nothing, whereas an empty list matches everything.
        Self(etags.map(str::to_owned).collect())
    }

    /// The etag to compare with `current`: the one that matches it, else the first.
    pub fn select_etag(&self, current: &str) -> Option<&str> {
        self.0.iter().find(|etag| *etag == current).or(self.0.first()).map(String::as_str)
    }
}

/// One saved version of a draft, without its content.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Revision {
    #[schema(value_type = i64)]
    pub revision: RevisionNumber,
    pub etag: String,
    /// Null if it was written without a grant: by a merchant, or at creation.
    #[schema(value_type = Option<i64>)]
    pub generation: Option<Generation>,
    pub holder: Option<String>,
    /// The name of the API key that wrote it.
    pub actor: String,
    pub currency: String,
    pub total: Amount,
    #[schema(value_type = schema::Instant)]
    pub created_at: Time,
}
