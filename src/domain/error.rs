//! The one error type of the service, and its stable codes.

use serde::{Deserialize, Serialize};

use super::{DraftId, Generation};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The stable name of an error, which programs act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[derive(strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    MalformedRequest,
    TooLarge,
    UnsupportedMediaType,
    MethodNotAllowed,
    RequestTimeout,
    Unauthenticated,
    Forbidden,
    NotFound,
    InvalidRequest,
    IdempotencyKeyReused,
    TokenRequired,
    InvalidToken,
    DraftDeleted,
    EpochEnded,
    StaleToken,
    DraftNotOpen,
    GrantEnded,
    GenerationReused,
    RevisionRequired,
    RevisionMismatch,
    LeaseHeld,
    OutsideAuthority,
    ReferenceTaken,
    NameTaken,
    CursorLost,
    RateLimited,
    Unavailable,
    Internal,
}

impl Code {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn with_detail(self, detail: impl Into<String>) -> Error {
        Error { code: self, detail: detail.into(), details: Box::default() }
    }
}

/// An error, with a `detail` that says what to do next.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error, utoipa::ToSchema)]
#[error("{detail}")]
pub struct Error {
    pub code: Code,
    pub detail: String,
    #[serde(flatten)]
    pub details: Box<ErrorDetails>,
}

/// The machine-readable fields that some errors have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, utoipa::ToSchema)]
#[schema(as = Facts)]
pub struct ErrorDetails {
    /// Every validation error in the input.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<ValidationError>,
    /// The generation that the request presented.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<i64>)]
    pub generation: Option<Generation>,
    /// The highest generation that the draft has accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<i64>)]
    pub high_water_generation: Option<Generation>,
    /// The draft that has the reference.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub id: Option<DraftId>,
    /// On `unavailable`: false if the request certainly changed nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub may_have_taken_effect: Option<bool>,
    /// On `rate_limited`: the code that the rejection would have had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected_as: Option<Code>,
    /// The same as the `Retry-After` header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<i64>,
}

/// One validation error, and its location in the input.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[schema(as = Fault)]
pub struct ValidationError {
    /// A JSON Pointer into the body, or `/` and the name of a query parameter.
    pub pointer: String,
    pub detail: String,
}

impl Error {
    pub fn with_details(mut self, set_details: impl FnOnce(&mut ErrorDetails)) -> Self {
        set_details(&mut self.details);
        self
    }

    pub fn invalid(pointer: impl Into<String>, detail: impl Into<String>) -> Self {
        let error = ValidationError { pointer: pointer.into(), detail: detail.into() };
        Self::from_validation_errors(vec![error])
    }

    pub fn from_validation_errors(errors: Vec<ValidationError>) -> Self {
        let detail = match errors.as_slice() {
            [only] => format!("Nothing changed. Correct {only}."),
            [first, ..] => format!(
                "Nothing changed. Correct the {} errors in `errors`; the first is {first}.",
                errors.len()
            ),
            [] => "Nothing changed. The request is not valid.".to_owned(),
        };
        Code::InvalidRequest.with_detail(detail).with_details(|details| details.errors = errors)
    }

    /// Also the error for another merchant's draft, so that an id reveals nothing.
    pub fn draft_not_found() -> Self {
        Code::NotFound.with_detail("This API key can read no draft with that id. Check the id.")
    }

    pub fn draft_deleted() -> Self {
        Code::DraftDeleted
            .with_detail("The draft was deleted. Stop working on it; its revisions stay readable.")
    }

    pub fn rate_limited(cause: &str, retry_after_seconds: i64) -> Self {
        Code::RateLimited
            .with_detail(format!("{cause}. The limit resets in {retry_after_seconds} s."))
            .with_details(|details| details.retry_after_seconds = Some(retry_after_seconds))
    }

    /// For a request that certainly changed nothing.
    pub fn unavailable(cause: &str) -> Self {
        Self::retryable(format!("{cause}. The request took no effect; send it again."), false)
    }

    /// For a request that may have been committed.
    pub fn outcome_unknown(cause: &str) -> Self {
        let hint = "send it again with the same Idempotency-Key, or read the draft";
        Self::retryable(format!("{cause}. The request may have taken effect; {hint}."), true)
    }

    fn retryable(detail: String, may_have_taken_effect: bool) -> Self {
        Code::Unavailable.with_detail(detail).with_details(|details| {
            details.may_have_taken_effect = Some(may_have_taken_effect);
            details.retry_after_seconds = Some(1);
        })
    }

    /// `cause` goes only to the log, since it may describe the server.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        log::error!("internal error: {cause}");
        Code::Internal.with_detail("The server failed. Its log has the cause.")
    }
}

impl std::fmt::Display for ValidationError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let location = if self.pointer.is_empty() { "the body" } else { &self.pointer };
        write!(formatter, "{location}: {}", self.detail)
    }
}
