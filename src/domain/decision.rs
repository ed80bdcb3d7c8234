//! A merchant's decision on a draft, and the results of a bulk decision.

use serde::Serialize;

use super::{Code, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Decision {
    Approve,
    Decline,
    Return,
    Cancel,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct DecisionResults {
    pub items: Vec<DecisionResult>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct DecisionResult {
    pub id: String,
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// With the code `unavailable`: false if this decision certainly was not made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub may_have_taken_effect: Option<bool>,
}

impl DecisionResult {
    pub fn new(id: String, error: Option<Error>) -> Self {
        let may_have_taken_effect =
            error.as_ref().and_then(|error| error.details.may_have_taken_effect);
        let (code, detail) = error.map(|error| (error.code, error.detail)).unzip();
        Self { id, ok: code.is_none(), code, detail, may_have_taken_effect }
    }
}
