//! A draft's revisions, and the difference between two. They outlive a deleted draft.

use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    RequestContext, Service,
    pagination::{Page, PageQuery},
};
use crate::{
    domain::{Content, Diff, Error, Result, Revision, RevisionNumber},
    input::{Fields, Input, value},
};

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct RevisionView {
    #[serde(flatten)]
    pub head: Revision,
    #[schema(value_type = Content)]
    pub content: Box<RawValue>,
}

#[derive(Debug, Default, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    /// Defaults to the revision before `to`.
    #[param(value_type = Option<i64>, minimum = 1)]
    pub from: Option<RevisionNumber>,
    /// Defaults to the current revision.
    #[param(value_type = Option<i64>, minimum = 1)]
    pub to: Option<RevisionNumber>,
}

impl Input for DiffQuery {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let mut read_revision = |name| {
            fields
                .read_optional(name, value::parse_integer_parameter(1..=i64::MAX))
                .map(RevisionNumber::from)
        };
        Some(Self { from: read_revision("from"), to: read_revision("to") })
    }
}

impl Service {
    pub async fn list_revisions(
        &self,
        context: &RequestContext,
        id: &str,
        query: PageQuery<RevisionNumber>,
    ) -> Result<Page<Revision>> {
        self.read_any_draft(context, id, move |transaction, draft| {
            let revisions = transaction.list_revisions(
                &draft,
                query.cursor.unwrap_or_default(),
                query.limit + 1,
            )?;
            Ok(Page::new(revisions, query.limit, |revision| revision.revision))
        })
        .await
    }

    pub async fn get_revision(
        &self,
        context: &RequestContext,
        id: &str,
        number: RevisionNumber,
    ) -> Result<RevisionView> {
        self.read_any_draft(context, id, move |transaction, draft| {
            let content = RawValue::from_string(transaction.load_content_json(&draft, number)?);
            let head = transaction.list_revisions(&draft, number.previous(), 1)?.pop();
            let head = head.ok_or_else(|| Error::internal("a revision has content but no row"))?;
            Ok(RevisionView { head, content: content.map_err(Error::internal)? })
        })
        .await
    }

    pub async fn diff_revisions(
        &self,
        context: &RequestContext,
        id: &str,
        query: DiffQuery,
    ) -> Result<Diff> {
        self.read_any_draft(context, id, move |transaction, draft| {
            let to = query.to.unwrap_or(draft.revision);
            let from = query.from.unwrap_or(to.previous().max(RevisionNumber::FIRST));
            Ok(Diff::compute(
                &transaction.load_content(&draft, from)?,
                &transaction.load_content(&draft, to)?,
            ))
        })
        .await
    }
}
