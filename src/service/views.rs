//! A draft in the API's responses.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::domain::{
    Amount, Content, Draft, DraftId, EpochId, Error, Generation, Result, RevisionNumber, Status,
    Time, schema,
};

/// A draft with its current content.
#[derive(Debug, Serialize, utoipa::ToSchema)]
#[schema(as = Draft)]
pub struct DraftView {
    #[serde(flatten)]
    pub head: DraftHead,
    #[schema(value_type = Content)]
    pub content: Box<RawValue>,
}

/// All of a draft but its content.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct DraftHead {
    #[schema(value_type = String, example = "0194f3a2-7c1e-7b4a-9d52-3f6e8a10c4b7")]
    pub id: DraftId,
    /// For people and suppliers.
    #[schema(example = "PO-7K3M9Q2X")]
    pub number: String,
    #[schema(example = "acme")]
    pub merchant: String,
    pub reference: Option<String>,
    pub status: Status,
    #[schema(value_type = i64)]
    pub revision: RevisionNumber,
    /// Identifies this revision, for `If-Match`.
    #[schema(example = "3-9f2c41d07be85a16")]
    pub etag: String,
    #[schema(example = "builtin")]
    pub authority: String,
    #[schema(value_type = String)]
    pub epoch: EpochId,
    /// The highest generation that the draft has accepted.
    #[schema(value_type = i64)]
    pub high_water_generation: Generation,
    /// Null when nobody holds the draft. A holder whose lease has expired holds it until displaced.
    pub lease: Option<Lease>,
    pub total: Amount,
    pub unpriced_lines: i64,
    /// The merchant's comment on returning the draft, until their next decision.
    pub feedback: Option<String>,
    #[schema(value_type = schema::Instant)]
    pub created_at: Time,
    #[schema(value_type = schema::Instant)]
    pub updated_at: Time,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Lease {
    #[schema(example = "planner-1")]
    pub holder: String,
    #[schema(value_type = i64)]
    pub generation: Generation,
    #[schema(value_type = schema::Instant)]
    pub expires_at: Time,
}

impl DraftView {
    /// `content` is the stored JSON of the draft's current revision.
    pub fn new(draft: Draft, content: String) -> Result<Self> {
        let content = RawValue::from_string(content).map_err(Error::internal)?;
        Ok(Self { head: draft.into(), content })
    }
}

impl From<Draft> for DraftHead {
    fn from(draft: Draft) -> Self {
        let lease = draft.current_grant().map(|grant| Lease {
            holder: grant.holder.clone(),
            generation: draft.high_water_generation,
            expires_at: grant.expires_at,
        });
        Self {
            id: draft.id,
            number: draft.number,
            merchant: draft.merchant,
            reference: draft.reference,
            status: draft.status,
            revision: draft.revision,
            etag: draft.etag,
            authority: draft.authority,
            epoch: draft.epoch,
            high_water_generation: draft.high_water_generation,
            lease,
            total: draft.summary.total,
            unpriced_lines: draft.summary.unpriced_lines,
            feedback: draft.feedback,
            created_at: draft.created_at,
            updated_at: draft.updated_at,
        }
    }
}
