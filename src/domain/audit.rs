//! Audit events. Their fields are the public columns of `audit_events`.

use chrono::NaiveDate;
use serde::Serialize;

use super::{Amount, Draft, DraftId, EpochId, EventId, Generation, RevisionNumber, Time, schema};

/// The kinds that record two writers competing for one draft.
pub const CONFLICT_KINDS: [EventKind; 2] = [EventKind::Takeover, EventKind::Rejection];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = Kind)]
pub enum EventKind {
    Takeover,
    Rejection,
    #[default]
    Created,
    Granted,
    Released,
    Revoked,
    Submitted,
    Edited,
    Returned,
    Approved,
    Declined,
    Cancelled,
    Deleted,
    EpochStarted,
    Delivered,
    DeliveryFailed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Event {
    /// Counts from 1 in commit order, with no gaps.
    #[schema(value_type = i64)]
    pub id: EventId,
    #[schema(value_type = schema::Instant)]
    pub occurred_at: Time,
    #[schema(value_type = String)]
    pub epoch: EpochId,
    pub merchant: Option<String>,
    #[schema(value_type = Option<String>)]
    pub draft_id: Option<DraftId>,
    pub kind: EventKind,
    pub reason: Option<String>,
    pub operation: Option<String>,
    /// The name of the API key that made the request.
    pub actor: Option<String>,
    pub request_id: Option<String>,
    pub detail: Option<String>,
    /// The holder of the grant that acted or was presented. Null if the token was not valid.
    pub holder: Option<String>,
    #[schema(value_type = Option<i64>)]
    pub generation: Option<Generation>,
    /// The draft's high-water generation after the event.
    #[schema(value_type = Option<i64>)]
    pub high_water_generation: Option<Generation>,
    #[schema(value_type = Option<i64>)]
    pub revision: Option<RevisionNumber>,
    pub currency: Option<String>,
    pub total: Option<Amount>,
    /// The holder who was displaced, by a takeover or by a merchant.
    pub previous_holder: Option<String>,
    #[schema(value_type = Option<i64>)]
    pub previous_generation: Option<Generation>,
    #[schema(value_type = Option<schema::Instant>)]
    pub previous_expires_at: Option<Time>,
    /// On a rejection: who holds the draft.
    pub current_holder: Option<String>,
    /// On a rejection: the total of the rejected PUT.
    pub attempted_total: Option<Amount>,
    /// The currency of `attempted_total`, which may differ from the draft's.
    pub attempted_currency: Option<String>,
}

impl Event {
    /// An event about the whole store. Its `id` is assigned when it is stored.
    pub fn new(kind: EventKind, epoch: EpochId, occurred_at: Time) -> Self {
        Self { kind, epoch, occurred_at, ..Self::default() }
    }

    /// `draft` is the draft's state after the event.
    pub fn for_draft(draft: &Draft, kind: EventKind, occurred_at: Time) -> Self {
        Self {
            merchant: Some(draft.merchant.clone()),
            draft_id: Some(draft.id.clone()),
            high_water_generation: Some(draft.high_water_generation),
            revision: Some(draft.revision),
            currency: Some(draft.summary.currency.to_string()),
            total: Some(draft.summary.total),
            ..Self::new(kind, draft.epoch.clone(), occurred_at)
        }
    }
}

/// The number of conflicts on one UTC day.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConflictDay {
    pub day: NaiveDate,
    pub takeovers: i64,
    pub rejections: i64,
}
