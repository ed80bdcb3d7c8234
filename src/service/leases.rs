//! Acquiring, claiming, renewing and ending grants.

use serde::Serialize;

use super::{
    RequestContext, Service, WriteResponse,
    commands::build_outcome_error,
    views::{DraftView, Lease},
};
use crate::{
    auth::Permission,
    domain::{Error, Generation, LEASE_SECONDS_DEFAULT, LEASE_SECONDS_MAX, Result, schema},
    executor::CommandResult,
    input::{Fields, Input, value},
    rules::{Action, FencedAction, LeaseTerms, Outcome},
};

#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct LeaseRequest {
    /// Defaults to the API key's name.
    #[schema(value_type = Option<schema::Name>)]
    pub holder: Option<String>,
    /// How long the lease lasts without a save or a renewal. Defaults to 300.
    #[schema(value_type = Option<schema::LeaseSeconds>)]
    pub ttl_seconds: Option<i64>,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
#[schema(example = json!({"holder": "planner-1", "ttl_seconds": 300}))]
pub struct AcquireRequest {
    #[serde(flatten)]
    pub lease: LeaseRequest,
    /// Takes over a live lease at once, but only while this is the high-water generation.
    #[schema(value_type = Option<i64>, minimum = 0, maximum = 9007199254740991_u64)]
    pub supersedes: Option<Generation>,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
#[schema(example = json!({"holder": "planner-1", "ttl_seconds": 300}))]
pub struct ClaimRequest {
    #[serde(flatten)]
    pub lease: LeaseRequest,
    /// Only this merchant's drafts.
    #[schema(value_type = Option<schema::Name>)]
    pub merchant: Option<String>,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
#[schema(example = json!({"ttl_seconds": 300}))]
pub struct RenewRequest {
    /// Defaults to the length that the grant has.
    #[schema(value_type = Option<schema::LeaseSeconds>)]
    pub ttl_seconds: Option<i64>,
}

#[derive(Debug, Default, Serialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EndLeaseQuery {
    /// For a merchant: end only this grant.
    #[param(value_type = Option<i64>, minimum = 1, maximum = 9007199254740991_u64)]
    pub generation: Option<Generation>,
}

impl Input for LeaseRequest {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let holder = fields.read_optional("holder", value::parse_name);
        Some(Self { holder, ttl_seconds: RenewRequest::read(fields)?.ttl_seconds })
    }
}

impl Input for AcquireRequest {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let supersedes =
            fields.read_optional("supersedes", value::parse_integer(0..=Generation::MAX.get()));
        Some(Self {
            lease: LeaseRequest::read(fields)?,
            supersedes: supersedes.map(Generation::from),
        })
    }
}

impl Input for ClaimRequest {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        Some(Self {
            merchant: fields.read_optional("merchant", value::parse_name),
            lease: LeaseRequest::read(fields)?,
        })
    }
}

impl Input for RenewRequest {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        Some(Self {
            ttl_seconds: fields
                .read_optional("ttl_seconds", value::parse_integer(1..=LEASE_SECONDS_MAX)),
        })
    }
}

impl Input for EndLeaseQuery {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let parse = value::parse_integer_parameter(1..=Generation::MAX.get());
        Some(Self { generation: fields.read_optional("generation", parse).map(Generation::from) })
    }
}

impl LeaseRequest {
    pub(super) fn to_terms(&self, context: &RequestContext) -> LeaseTerms {
        LeaseTerms {
            holder: self.holder.as_ref().unwrap_or(&context.principal.name).clone(),
            seconds: self.ttl_seconds.unwrap_or(LEASE_SECONDS_DEFAULT),
        }
    }
}

/// A new grant, and the draft as it was at that time.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Granted {
    /// Send it as `Fencing-Token`.
    pub token: String,
    #[serde(flatten)]
    pub lease: Lease,
    pub draft: DraftView,
}

impl Service {
    pub async fn acquire_draft(
        &self,
        context: &RequestContext,
        id: &str,
        request: AcquireRequest,
    ) -> Result<WriteResponse<Granted>> {
        context.principal.require(Permission::Lease)?;
        let action = Action::Acquire {
            terms: request.lease.to_terms(context),
            supersedes: request.supersedes,
        };
        let result = self.execute(context, Some(id), action, &request).await?;
        self.build_grant_response(context, result).await
    }

    /// `None` if no draft is waiting.
    pub async fn claim_next_draft(
        &self,
        context: &RequestContext,
        request: ClaimRequest,
    ) -> Result<Option<WriteResponse<Granted>>> {
        context.principal.require(Permission::Lease)?;
        let scope = context.principal.scope.narrow_to(request.merchant.clone())?;
        let action = Action::Claim { terms: request.lease.to_terms(context), scope };
        match self.execute(context, None, action, &request).await? {
            CommandResult { outcome: Outcome::Done, .. } => Ok(None),
            result => self.build_grant_response(context, result).await.map(Some),
        }
    }

    pub async fn renew_lease(
        &self,
        context: &RequestContext,
        id: &str,
        request: RenewRequest,
    ) -> Result<WriteResponse<Lease>> {
        let action = FencedAction::Renew { seconds: request.ttl_seconds };
        let result = self.execute_fenced(context, id, action, &request).await?;
        let Outcome::Renewed { generation, holder, expires_at } = result.outcome else {
            return Err(build_outcome_error());
        };
        Ok(WriteResponse {
            value: Lease { holder, generation, expires_at },
            is_replay: result.is_replay,
        })
    }

    /// An agent releases its grant; a merchant revokes one.
    pub async fn end_lease(
        &self,
        context: &RequestContext,
        id: &str,
        query: EndLeaseQuery,
    ) -> Result<WriteResponse<()>> {
        if context.is_fenced() {
            if query.generation.is_some() && context.token.is_some() {
                return Err(Error::invalid(
                    "/generation",
                    "is for merchants; the token names your grant",
                ));
            }
            return Ok(self.execute_fenced(context, id, FencedAction::Release, &()).await?.into());
        }
        context.principal.require(Permission::Review)?;
        let action = Action::Revoke { generation: query.generation };
        Ok(self.execute(context, Some(id), action, &query).await?.into())
    }

    async fn build_grant_response(
        &self,
        context: &RequestContext,
        result: CommandResult,
    ) -> Result<WriteResponse<Granted>> {
        let token = self.sign_token(context, &result).await?;
        let WriteResponse { value: draft, is_replay } =
            self.build_draft_response(context, result).await?;
        let (token, lease) = token.zip(draft.head.lease.clone()).ok_or_else(build_outcome_error)?;
        Ok(WriteResponse { value: Granted { token, lease, draft }, is_replay })
    }
}
