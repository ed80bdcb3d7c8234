//! Who makes a request. `auth` authenticates principals and defines their permissions.

use serde::Serialize;

use super::{Code, PrincipalId, Result, Time, schema};

/// An authenticated identity, whichever credential proved it.
#[derive(Clone, Debug, PartialEq)]
pub struct Principal {
    /// The identity for quotas, idempotency records, rate limits and sessions. Two merchants can
    /// use the same `name`.
    pub id: PrincipalId,
    /// The `actor` of its audit events and revisions.
    pub name: String,
    pub role: Role,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Agent,
    Merchant,
    Analyst,
    Admin,
}

/// The merchants whose data a principal can read. Every query for a principal takes one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    All,
    Merchant(String),
}

impl Scope {
    pub fn from_merchant(merchant: Option<String>) -> Self {
        merchant.map_or(Self::All, Self::Merchant)
    }

    pub fn merchant(&self) -> Option<&str> {
        match self {
            Self::All => None,
            Self::Merchant(merchant) => Some(merchant),
        }
    }

    pub fn covers(&self, merchant: &str) -> bool {
        self.merchant().is_none_or(|own| own == merchant)
    }

    /// Whether this covers every merchant that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        *self == Self::All || self == other
    }

    /// Applies a request's optional `merchant` field. Fails if this scope does not cover it.
    pub fn narrow_to(&self, merchant: Option<String>) -> Result<Self> {
        let Some(merchant) = merchant else { return Ok(self.clone()) };
        if !self.covers(&merchant) {
            let detail = "This API key covers another merchant. Omit `merchant`.";
            return Err(Code::Forbidden.with_detail(detail));
        }
        Ok(Self::Merchant(merchant))
    }
}

/// An API key, without its secret. A name is never reused within a merchant, so an audit event's
/// actor and merchant identify one API key.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[schema(as = Key)]
pub struct ApiKey {
    #[serde(skip)]
    pub id: PrincipalId,
    pub name: String,
    pub role: Role,
    /// Null if the API key covers all merchants.
    pub merchant: Option<String>,
    #[schema(value_type = schema::Instant)]
    pub created_at: Time,
    #[schema(value_type = Option<schema::Instant>)]
    pub revoked_at: Option<Time>,
}

impl From<ApiKey> for Principal {
    fn from(api_key: ApiKey) -> Self {
        let ApiKey { id, name, role, merchant, .. } = api_key;
        Self { id, name, role, scope: Scope::from_merchant(merchant) }
    }
}
