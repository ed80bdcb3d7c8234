//! Creating, reading, saving, submitting and deleting a draft.

use serde::Serialize;

use super::{
    RequestContext, Service, WriteResponse,
    commands::build_outcome_error,
    leases::{AcquireRequest, LeaseRequest},
    views::DraftView,
};
use crate::{
    auth::Permission,
    domain::{
        Amount, BUILTIN, Content, Error, Generation, Result, RevisionNumber, Scope,
        ValidatedContent, format_etag, schema,
    },
    input::{Fields, Input, value},
    rules::{Action, FencedAction, NewDraft, Outcome},
};

#[derive(utoipa::ToSchema)]
#[schema(example = json!({
    "content": {"supplier": "Litware, Inc.", "currency": "USD", "lines": []},
    "reference": "litware-2027-w01", "lease": {"ttl_seconds": 300},
}))]
pub struct CreateRequest {
    #[schema(value_type = Content)]
    pub content: ValidatedContent,
    /// Required if the API key covers all merchants.
    #[schema(value_type = Option<schema::Name>)]
    pub merchant: Option<String>,
    /// Unique among a merchant's undeleted drafts, so that two runs of a job make one draft.
    #[schema(value_type = Option<schema::Name>)]
    pub reference: Option<String>,
    /// Who issues its generations: `builtin`, the default, or a configured external authority.
    #[schema(value_type = Option<schema::Name>)]
    pub authority: Option<String>,
    /// For an agent: the draft starts with a lease, and the response has its `token`.
    #[schema(value_type = Option<AcquireRequest>)]
    pub lease: Option<LeaseRequest>,
}

impl Input for CreateRequest {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let content = fields.read_required_object("content");
        let lease = fields.read_optional_object::<AcquireRequest>("lease");
        let supersedes = lease.as_ref().and_then(|lease| lease.supersedes);
        if supersedes.is_some_and(|generation| generation != Generation::ZERO) {
            fields.add_error("lease", "cannot supersede a generation: a new draft has had none");
        }
        Some(Self {
            merchant: fields.read_optional("merchant", value::parse_name),
            reference: fields.read_optional("reference", value::parse_name),
            authority: fields.read_optional("authority", value::parse_name),
            lease: lease.map(|request| request.lease),
            content: content?,
        })
    }
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct CreatedDraft {
    #[serde(flatten)]
    pub draft: DraftView,
    /// Present if the draft was created with a lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

/// The response to an accepted PUT.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Saved {
    pub id: String,
    #[schema(value_type = i64)]
    pub revision: RevisionNumber,
    pub etag: String,
    #[schema(value_type = i64)]
    pub high_water_generation: Generation,
    pub total: Amount,
}

impl Service {
    pub async fn create_draft(
        &self,
        context: &RequestContext,
        request: CreateRequest,
    ) -> Result<WriteResponse<CreatedDraft>> {
        let CreateRequest { content, merchant, reference, authority, lease } = request;
        let permission = if lease.is_some() { Permission::Lease } else { Permission::Create };
        context.principal.require(permission)?;
        let Scope::Merchant(merchant) = context.principal.scope.narrow_to(merchant)? else {
            return Err(Error::invalid(
                "/merchant",
                "is required, since this API key covers all merchants",
            ));
        };
        let authority = authority.unwrap_or_else(|| BUILTIN.to_owned());
        if !self.authorities.contains(&authority) {
            return Err(Error::invalid("/authority", "must be builtin or a configured authority"));
        }
        let body =
            (content.digest, merchant.clone(), reference.clone(), authority.clone(), lease.clone());
        let lease = lease.map(|lease| lease.to_terms(context));
        let is_from_reviewer = context.principal.has_permission(Permission::Review);
        let new_draft =
            NewDraft { merchant, reference, authority, content, lease, is_from_reviewer };

        let result = self.execute(context, None, Action::Create(new_draft), &body).await?;
        let token = self.sign_token(context, &result).await?;
        let WriteResponse { value: draft, is_replay } =
            self.build_draft_response(context, result).await?;
        Ok(WriteResponse { value: CreatedDraft { draft, token }, is_replay })
    }

    pub async fn get_draft(&self, context: &RequestContext, id: &str) -> Result<DraftView> {
        self.read_draft(context, id, |transaction, draft| {
            let content = transaction.load_content_json(&draft, draft.revision)?;
            Ok(DraftView::new(draft, content)?)
        })
        .await
    }

    pub async fn save_revision(
        &self,
        context: &RequestContext,
        id: &str,
        content: ValidatedContent,
    ) -> Result<WriteResponse<Saved>> {
        let (digest, total) = (content.digest, content.summary.total);
        let result = self.execute_fenced(context, id, FencedAction::Save(content), &digest).await?;
        let Outcome::Saved { revision, generation } = result.outcome else {
            return Err(build_outcome_error());
        };
        let (id, etag) = (id.to_owned(), format_etag(revision, &digest));
        let value = Saved { id, revision, etag, high_water_generation: generation, total };
        Ok(WriteResponse { value, is_replay: result.is_replay })
    }

    pub async fn submit_draft(
        &self,
        context: &RequestContext,
        id: &str,
    ) -> Result<WriteResponse<DraftView>> {
        let result = self.execute_fenced(context, id, FencedAction::Submit, &()).await?;
        self.build_draft_response(context, result).await
    }

    pub async fn delete_draft(
        &self,
        context: &RequestContext,
        id: &str,
    ) -> Result<WriteResponse<()>> {
        if context.is_fenced() {
            return Ok(self.execute_fenced(context, id, FencedAction::Delete, &()).await?.into());
        }
        context.principal.require(Permission::Review)?;
        let action = Action::Delete { if_match: context.if_match.clone() };
        Ok(self.execute(context, Some(id), action, &()).await?.into())
    }
}
