//! The formats of `idempotency_records.response` and `deliveries.payload`.
//!
//! These structs, not the domain's, define what is stored, and a change to a domain struct fails to
//! compile here. Stored rows must stay readable: give a new field a `#[serde(default)]`, and keep a
//! renamed field's name with `#[serde(rename)]`. Any other change needs a new `FORMAT_VERSION`, and
//! a conversion from the old one in [`StoredJson::decode`].

use chrono::NaiveDate;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    domain::{
        Amount, Attempt, AttemptOutcome, Code, Currency, DecisionResult, DecisionResults, Delivery,
        DeliveryId, DeliveryLog, DeliveryState, Draft, DraftId, EpochId, Error, Generation, Grant,
        GrantId, MessageType, Result, RevisionNumber, Status, Summary, Time,
    },
    rules::Outcome,
};

const FORMAT_VERSION: i64 = 1;

pub struct StoredJson {
    pub format_version: i64,
    pub json: String,
}

impl StoredJson {
    pub fn encode(value: impl Stored) -> Result<Self> {
        let json = serde_json::to_string(&value.into_format()).map_err(Error::internal)?;
        Ok(Self { format_version: FORMAT_VERSION, json })
    }

    pub fn decode<T: Stored>(&self) -> Result<T> {
        match self.format_version {
            1 => serde_json::from_str(&self.json).map(T::from_format).map_err(Error::internal),
            other => Err(Error::internal(format!("stored JSON has the unknown format {other}"))),
        }
    }
}

/// A type that has a stored format.
pub trait Stored: Sized {
    type Format: Serialize + DeserializeOwned;

    fn into_format(self) -> Self::Format;
    fn from_format(format: Self::Format) -> Self;
}

macro_rules! impl_stored {
    ($(<$parameter:ident>)? for $type:ty as $format:ty, $into:expr, $from:expr) => {
        impl$(<$parameter: Stored>)? Stored for $type {
            type Format = $format;

            fn into_format(self) -> Self::Format {
                $into(self)
            }

            fn from_format(format: Self::Format) -> Self {
                $from(format)
            }
        }
    };
}

/// For scalars, whose JSON the public API already fixes.
macro_rules! store_unchanged {
    ($($type:ty),*) => {$(impl_stored!(for $type as Self, |value| value, |format| format);)*};
}

macro_rules! define_formats {
    ($($format:ident for $type:ident { $($(#[$serde:meta])* $field:ident: $field_type:ty,)* })*) => {$(
        #[derive(Serialize, Deserialize)]
        pub struct $format {
            $($(#[$serde])* $field: <$field_type as Stored>::Format,)*
        }

        impl_stored!(
            for $type as $format,
            |value: $type| $format { $($field: value.$field.into_format(),)* },
            |format: $format| $type { $($field: Stored::from_format(format.$field),)* }
        );
    )*};
}

impl_stored!(<T> for Option<T> as Option<T::Format>,
    |value: Self| value.map(T::into_format),
    |format: Self::Format| format.map(T::from_format));
impl_stored!(<T> for Vec<T> as Vec<T::Format>,
    |values: Self| values.into_iter().map(T::into_format).collect(),
    |formats: Self::Format| formats.into_iter().map(T::from_format).collect());

store_unchanged!((), bool, i64, String, Time, NaiveDate, Amount, Currency);
store_unchanged!(Status, Code, MessageType, DeliveryState, AttemptOutcome);
store_unchanged!(DraftId, EpochId, GrantId, DeliveryId, Generation, RevisionNumber);

define_formats! {
    DraftV1 for Draft {
        id: DraftId,
        number: String,
        merchant: String,
        reference: Option<String>,
        authority: String,
        status: Status,
        epoch: EpochId,
        high_water_generation: Generation,
        grant: Option<Grant>,
        expired_grants: i64,
        claimable_at: Option<Time>,
        revision: RevisionNumber,
        etag: String,
        summary: Summary,
        edited_revision: Option<RevisionNumber>,
        reviewed_revision: Option<RevisionNumber>,
        feedback: Option<String>,
        created_at: Time,
        updated_at: Time,
    }
    GrantV1 for Grant {
        id: GrantId,
        epoch: EpochId,
        holder: String,
        lease_seconds: i64,
        expires_at: Time,
    }
    SummaryV1 for Summary {
        supplier: String,
        currency: Currency,
        order_by: Option<NaiveDate>,
        total: Amount,
        line_count: i64,
        unpriced_lines: i64,
        sku_digest: i64,
    }
    DecisionResultsV1 for DecisionResults {
        items: Vec<DecisionResult>,
    }
    DecisionResultV1 for DecisionResult {
        id: String,
        ok: bool,
        code: Option<Code>,
        detail: Option<String>,
        may_have_taken_effect: Option<bool>,
    }
    DeliveryLogV1 for DeliveryLog {
        items: Vec<Attempt>,
        next_cursor: Option<String>,
        deliveries: Vec<Delivery>,
    }
    AttemptV1 for Attempt {
        id: i64,
        webhook: String,
        #[serde(rename = "type")] message_type: MessageType,
        webhook_id: String,
        attempt: i64,
        outcome: AttemptOutcome,
        http_status: Option<i64>,
        detail: String,
        started_at: Time,
        finished_at: Option<Time>,
    }
    DeliveryV1 for Delivery {
        #[serde(default)] id: DeliveryId,
        draft_id: DraftId,
        #[serde(default)] sequence: i64,
        draft_number: String,
        merchant: String,
        webhook: String,
        #[serde(rename = "type")] message_type: MessageType,
        webhook_id: String,
        state: DeliveryState,
        queued_at: Time,
        attempts: i64,
        failures: i64,
        failing_since: Option<Time>,
        last_failure: Option<String>,
        next_attempt_at: Option<Time>,
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeV1 {
    Saved { revision: RevisionNumber, generation: Generation },
    Renewed { generation: Generation, holder: String, expires_at: Time },
    Draft(Box<DraftV1>),
    Done,
}

/// Converts between two enums that have the variants of [`Outcome`].
macro_rules! convert_outcome {
    ($from:ident to $to:ident, $convert_draft:path) => {
        |outcome| match outcome {
            $from::Saved { revision, generation } => $to::Saved { revision, generation },
            $from::Renewed { generation, holder, expires_at } => {
                $to::Renewed { generation, holder, expires_at }
            }
            $from::Draft(draft) => $to::Draft(Box::new($convert_draft(*draft))),
            $from::Done => $to::Done,
        }
    };
}

impl_stored!(for Outcome as OutcomeV1,
    convert_outcome!(Outcome to OutcomeV1, Draft::into_format),
    convert_outcome!(OutcomeV1 to Outcome, Draft::from_format));

#[cfg(test)]
mod tests {
    use super::*;

    fn decode<T: Stored>(format_version: i64, json: &str) -> Result<T> {
        StoredJson { format_version, json: json.to_owned() }.decode()
    }

    /// `tests/suite/upgrade` replays the other responses from stores that format 1 wrote.
    #[test]
    fn format_1_responses_decode() {
        let delivery_log = r#"{"items":[{"id":1,"webhook":"erp","type":"draft.approved",
            "webhook_id":"msg_1","attempt":1,"outcome":"refused","http_status":500,"detail":"d",
            "started_at":"2027-01-08T10:00:00Z","finished_at":null}],"next_cursor":null,
            "deliveries":[{"draft_id":"a","draft_number":"PO-1","merchant":"acme","webhook":"erp",
            "type":"draft.approved","webhook_id":"msg_1","state":"pending",
            "queued_at":"2027-01-08T10:00:00Z","attempts":1,"failures":0,"failing_since":null,
            "last_failure":"d","next_attempt_at":"2027-01-08T10:00:01Z"}]}"#;

        let response = serde_json::to_value(decode::<DeliveryLog>(1, delivery_log).unwrap());

        assert_eq!(response.unwrap(), delivery_log.parse::<serde_json::Value>().unwrap());
        assert_eq!(decode(1, r#""done""#), Ok(Outcome::Done));
    }

    #[test]
    fn unknown_format_is_an_error() {
        assert_eq!(decode::<Outcome>(2, r#""done""#).unwrap_err().code, Code::Internal);
    }
}
