//! The outbox's types: messages about orders, their delivery to webhooks, and each attempt.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{DeliveryId, DraftId, Scope, Time, schema};

/// The time that a receiver has to accept the connection, read the order and begin its response.
pub const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
pub enum MessageType {
    #[serde(rename = "draft.approved")]
    #[strum(serialize = "draft.approved")]
    Approved,
    #[serde(rename = "draft.cancelled")]
    #[strum(serialize = "draft.cancelled")]
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeliveryState {
    /// It waits for its next attempt.
    Pending,
    Sending,
    /// The receiver has accepted it.
    Done,
    /// It is not retried, unless an admin requests that.
    Failed,
    /// Its webhook was removed first.
    Dropped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AttemptOutcome {
    /// The response was a 2xx.
    Delivered,
    /// There was no connection, or any other response.
    Refused,
    /// It was sent and has had no response, so the receiver may have it.
    Unknown,
}

/// The messages about drafts in `scope` are queued for the webhook `name`.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    pub name: String,
    pub scope: Scope,
}

/// One message for one webhook.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Delivery {
    #[serde(skip)]
    pub id: DeliveryId,
    #[schema(value_type = String)]
    pub draft_id: DraftId,
    /// Counts a draft's messages from 1. Each webhook receives them in this order.
    #[serde(skip)]
    pub sequence: i64,
    pub draft_number: String,
    pub merchant: String,
    /// The webhook's name.
    pub webhook: String,
    #[serde(rename = "type")]
    pub message_type: MessageType,
    /// The `webhook-id` header.
    pub webhook_id: String,
    pub state: DeliveryState,
    #[schema(value_type = schema::Instant)]
    pub queued_at: Time,
    pub attempts: i64,
    /// Failed attempts since it was queued, or since an admin last requested a retry.
    pub failures: i64,
    /// When the first of those failed.
    #[schema(value_type = Option<schema::Instant>)]
    pub failing_since: Option<Time>,
    /// Why the last attempt failed. Null once one succeeds.
    pub last_failure: Option<String>,
    #[schema(value_type = Option<schema::Instant>)]
    pub next_attempt_at: Option<Time>,
}

/// One request to a receiver.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Attempt {
    pub id: i64,
    /// The webhook's name.
    pub webhook: String,
    #[serde(rename = "type")]
    pub message_type: MessageType,
    /// The `webhook-id` header.
    pub webhook_id: String,
    /// Counts from 1 for each message and webhook.
    pub attempt: i64,
    pub outcome: AttemptOutcome,
    pub http_status: Option<i64>,
    pub detail: String,
    #[schema(value_type = schema::Instant)]
    pub started_at: Time,
    /// Null while it is in progress, and permanently if the server stopped during it.
    #[schema(value_type = Option<schema::Instant>)]
    pub finished_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct DeliveryLog {
    /// Each attempt, oldest first.
    pub items: Vec<Attempt>,
    /// Pass it as `cursor` for the next page. Null on the last.
    pub next_cursor: Option<String>,
    /// The state of each message for each webhook. It is the same on every page.
    pub deliveries: Vec<Delivery>,
}
