//! Exports a draft as a spreadsheet, and imports a spreadsheet as a merchant's edit.

use serde::Serialize;
use tokio::sync::OwnedSemaphorePermit;

use super::{RequestContext, Service, WriteResponse, views::DraftView};
use crate::{
    auth::Permission,
    domain::{
        BODY_BYTES_MAX, Code, Content, Diff, Error, IfMatch, Result, RevisionNumber,
        ValidatedContent, parse_etag_revision,
    },
    input::{Fields, Input, value},
    rules,
    spreadsheets::{self, ExportedFile, FileKind, Format, Imported},
};

#[derive(Clone, Copy, Debug, Default, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    #[param(inline, required = false)]
    pub format: Format,
    /// Adds what is for the merchant only: the rationale, reasons and stock figures.
    #[param(required = false)]
    pub internal: bool,
}

impl Input for ExportQuery {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        Some(Self {
            format: fields.read_optional("format", value::parse_choice).unwrap_or_default(),
            internal: fields.read_optional("internal", value::parse_boolean).unwrap_or_default(),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EditQuery {
    /// Respond with what would change, and save nothing.
    #[param(required = false)]
    pub preview: bool,
}

impl Input for EditQuery {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        Some(Self {
            preview: fields.read_optional("preview", value::parse_boolean).unwrap_or_default(),
        })
    }
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct ImportPreview {
    pub diff: Diff,
    /// The file's headers that name no field.
    pub ignored_columns: Vec<String>,
    /// What would be saved.
    pub content: Content,
}

type FilePermits = [OwnedSemaphorePermit; 2];

/// The revision that a merchant's `If-Match` names.
struct BaseRevision {
    json: String,
    etag: String,
    /// Whether an edit of it would be accepted now.
    editability: Result<()>,
}

impl Service {
    pub async fn export_draft(
        &self,
        context: &RequestContext,
        id: &str,
        query: ExportQuery,
    ) -> Result<ExportedFile> {
        let permits = context.quota.acquire_file_permits().await?;
        let read = self.read_draft(context, id, |transaction, draft| {
            Ok((transaction.load_content_json(&draft, draft.revision)?, draft))
        });
        let (json, draft) = read.await?;
        run_blocking(permits, move || {
            spreadsheets::export(
                &draft,
                &Content::from_stored(&json)?,
                query.format,
                query.internal,
            )
        })
        .await
    }

    pub async fn preview_import(
        &self,
        context: &RequestContext,
        id: &str,
        kind: FileKind,
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<ImportPreview> {
        self.build_preview(context, id, move |base_json, base| {
            let imported = merge_file(base_json, base, kind, bytes.as_ref())?;
            Ok((imported.content, imported.ignored_columns))
        })
        .await
    }

    pub async fn preview_edit(
        &self,
        context: &RequestContext,
        id: &str,
        content: ValidatedContent,
    ) -> Result<ImportPreview> {
        self.build_preview(context, id, move |_, _| {
            Ok((Content::from_stored(&content.json)?, Vec::new()))
        })
        .await
    }

    /// The file is merged with the revision that `If-Match` names, even if that is no longer
    /// current. A retry then produces the same content, and so matches its idempotency record.
    pub async fn import_lines(
        &self,
        context: &RequestContext,
        id: &str,
        kind: FileKind,
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<WriteResponse<DraftView>> {
        let (permits, BaseRevision { json, etag, editability }) =
            self.load_base_revision(context, id).await?;
        if context.idempotency_key.is_none() {
            editability.clone()?;
        }
        let merge = move || {
            Ok(merge_file(&json, &Content::from_stored(&json)?, kind, bytes.as_ref())?.validated)
        };
        let content = run_blocking(permits, merge)
            .await
            .map_err(|error| editability.err().unwrap_or(error))?;
        let context = RequestContext { if_match: IfMatch(vec![etag]), ..context.clone() };
        self.edit_draft(&context, id, content).await
    }

    /// `edit` takes the base revision, as JSON and parsed. It also returns the ignored columns.
    async fn build_preview(
        &self,
        context: &RequestContext,
        id: &str,
        edit: impl FnOnce(&str, &Content) -> Result<(Content, Vec<String>)> + Send + 'static,
    ) -> Result<ImportPreview> {
        let (permits, BaseRevision { json, editability, .. }) =
            self.load_base_revision(context, id).await?;
        editability?;
        run_blocking(permits, move || {
            let base = Content::from_stored(&json)?;
            let (content, ignored_columns) = edit(&json, &base)?;
            Ok(ImportPreview { diff: Diff::compute(&base, &content), ignored_columns, content })
        })
        .await
    }

    async fn load_base_revision(
        &self,
        context: &RequestContext,
        id: &str,
    ) -> Result<(FilePermits, BaseRevision)> {
        context.principal.require(Permission::Review)?;
        let permits = context.quota.acquire_file_permits().await?;
        let if_match = context.if_match.clone();
        let base = self.read_any_draft(context, id, move |transaction, draft| {
            let editability = rules::check_editable(&draft, &if_match);
            let etag = if_match.select_etag(&draft.etag).unwrap_or_default().to_owned();
            let stored_revisions = RevisionNumber::FIRST..=draft.revision;
            let Some(revision) =
                parse_etag_revision(&etag).filter(|number| stored_revisions.contains(number))
            else {
                editability?;
                return Err(Error::internal("a stored etag is malformed").into());
            };
            Ok(BaseRevision {
                json: transaction.load_content_json(&draft, revision)?,
                etag,
                editability,
            })
        });
        Ok((permits, base.await?))
    }
}

fn merge_file(base_json: &str, base: &Content, kind: FileKind, bytes: &[u8]) -> Result<Imported> {
    let imported = spreadsheets::import(base, kind, bytes)?;
    if imported.validated.json.len() > BODY_BYTES_MAX.max(base_json.len()) {
        let limit_mib = BODY_BYTES_MAX >> 20;
        let detail =
            format!("The file would take the draft over {limit_mib} MiB. Split the order.");
        return Err(Code::TooLarge.with_detail(detail));
    }
    Ok(imported)
}

/// `permits` are held until `task` ends, even if the client disconnects.
async fn run_blocking<T: Send + 'static>(
    permits: FilePermits,
    task: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let task = tokio::task::spawn_blocking(move || {
        let _permits = permits;
        task()
    });
    task.await.map_err(Error::internal)?
}
