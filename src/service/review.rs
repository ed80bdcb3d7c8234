//! A merchant reviews a draft, edits it, and approves or otherwise decides it. `rules::review` has
//! the rules.

use serde::Serialize;

use super::{RequestContext, Service, WriteResponse, flags, views::DraftView};
use crate::{
    auth::Permission,
    domain::{
        Content, Decision, Diff, Event, EventFilter, IfMatch, Result, Scope, ValidatedContent,
        flags::Flag,
        schema::{self, NOTE_CHARACTERS_MAX},
    },
    input::{Fields, Input, value},
    rules::Action,
    store::EventSearch,
};

const REVIEW_EVENTS_MAX: i64 = 20;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Review {
    pub draft: DraftView,
    /// Empty once the draft is decided.
    pub flags: Vec<Flag>,
    /// Since the last revision that a merchant edited or returned; null if there is none.
    pub changes: Option<Diff>,
    /// The latest takeovers and rejections, oldest first.
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(example = json!({"decision": "return", "comment": "Halve it: the sale is over."}))]
pub struct DecisionRequest {
    pub decision: Decision,
    /// On a `return`, this becomes the draft's `feedback`.
    #[schema(value_type = Option<schema::Note>)]
    pub comment: Option<String>,
}

impl Input for DecisionRequest {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let comment = fields.read_optional("comment", value::parse_text(NOTE_CHARACTERS_MAX));
        Some(Self { decision: fields.read_required("decision", value::parse_choice)?, comment })
    }
}

impl Service {
    pub async fn review_draft(&self, context: &RequestContext, id: &str) -> Result<Review> {
        self.read_draft(context, id, |transaction, draft| {
            let json = transaction.load_content_json(&draft, draft.revision)?;
            let content = Content::from_stored(&json)?;
            let reviewed_content = match draft.reviewed_revision {
                Some(revision) => Some(transaction.load_content(&draft, revision)?),
                None => None,
            };
            let conflicts =
                EventFilter { only_conflicts: true, ..EventFilter::for_draft(&draft.id) };
            let search = EventSearch::newest_first(&Scope::All, &conflicts, REVIEW_EVENTS_MAX);
            Ok(Review {
                flags: flags::compute_flags(transaction, &draft, &content)?,
                changes: reviewed_content.map(|reviewed| Diff::compute(&reviewed, &content)),
                events: transaction.list_events(&search)?.into_iter().rev().collect(),
                draft: DraftView::new(draft, json)?,
            })
        })
        .await
    }

    pub async fn edit_draft(
        &self,
        context: &RequestContext,
        id: &str,
        content: ValidatedContent,
    ) -> Result<WriteResponse<DraftView>> {
        context.principal.require(Permission::Review)?;
        let digest = content.digest;
        let action = Action::Edit { content, if_match: context.if_match.clone() };
        let result = self.execute(context, Some(id), action, &digest).await?;
        self.build_draft_response(context, result).await
    }

    pub async fn decide_draft(
        &self,
        context: &RequestContext,
        id: &str,
        request: DecisionRequest,
    ) -> Result<WriteResponse<DraftView>> {
        context.principal.require(Permission::Review)?;
        let action = request.to_action(context.if_match.clone());
        let result = self.execute(context, Some(id), action, &request).await?;
        self.build_draft_response(context, result).await
    }
}

impl DecisionRequest {
    pub(super) fn to_action(&self, if_match: IfMatch) -> Action {
        Action::Decide { decision: self.decision, comment: self.comment.clone(), if_match }
    }
}
