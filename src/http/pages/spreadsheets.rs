//! Spreadsheet export, and import with a preview of the diff.

use actix_web::{HttpResponse, web::Bytes};
use askama::Template;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use super::{
    components::{DiffTable, FormatForDisplay},
    draft_form::redirect_to_draft,
    request::{PageRequest, form::to_form_error},
    response::{describe_error, render_page},
};
use crate::{
    domain::{Code, Content, Diff, Draft, IfMatch, Result},
    service::spreadsheets::{ExportQuery, ImportPreview},
    spreadsheets::FileKind,
};

/// The import form resends the file in base64, which must also fit in `BODY_BYTES_MAX`.
const FILE_BYTES_MAX: usize = 5 << 20;
const ERRORS_SHOWN_MAX: usize = 500;

#[derive(Template)]
#[template(path = "upload.html")]
struct UploadPage<'a> {
    request: &'a PageRequest<'a>,
    draft: Draft,
    file_name: &'a str,
    file: &'a [u8],
    /// The changes since the revision that the posted form was rendered from.
    concurrent_changes: Option<DiffTable>,
    preview: Result<ImportPreview>,
}

pub async fn export_draft(request: &PageRequest<'_>) -> Result<HttpResponse> {
    let format = request.form.parse("format").unwrap_or_default();
    let query = ExportQuery { format, internal: request.form.get("internal") == "true" };
    let file = request.service.export_draft(&request.context, request.path_id(), query).await?;
    Ok(file.into())
}

pub async fn preview_import(request: &PageRequest<'_>) -> Result<HttpResponse> {
    let (name, file) = request.form.file.as_ref().ok_or_else(|| to_form_error("it has no file"))?;
    if file.len() > FILE_BYTES_MAX {
        return Err(Code::TooLarge.with_detail(format!(
            "The file is over {} MiB. Remove what the order does not need, such as pictures.",
            FILE_BYTES_MAX >> 20
        )));
    }
    render_preview(request, name, file, None).await
}

/// Imports the file into the previewed revision, or previews it again if that revision is stale.
pub async fn import_lines(request: &PageRequest<'_>) -> Result<HttpResponse> {
    let PageRequest { service, context, form, .. } = request;
    let file = Bytes::from(URL_SAFE_NO_PAD.decode(form.get("file")).map_err(to_form_error)?);
    let kind = FileKind::detect(&file);
    match service.import_lines(context, request.path_id(), kind, file.clone()).await {
        Err(error) if error.code == Code::RevisionMismatch => {
            render_preview(request, form.get("name"), &file, Some(error.code)).await
        }
        result => result.map(|_| redirect_to_draft(request, "save")),
    }
}

async fn render_preview(
    request: &PageRequest<'_>,
    file_name: &str,
    file: &Bytes,
    error_code: Option<Code>,
) -> Result<HttpResponse> {
    let service = request.service;
    let id = request.path_id();
    let mut context = request.context.clone();
    let draft = service.get_draft_state(&context, id).await?;
    let mut concurrent_changes = None;
    if draft.etag != request.form.get("etag") {
        let current = service.get_revision(&context, id, draft.revision).await?.content;
        let base = request.load_base_content().await?;
        let diff = Diff::compute(&base, &Content::from_stored(current.get())?);
        concurrent_changes = Some(DiffTable::new(&diff, 1));
    }
    context.if_match = IfMatch(vec![draft.etag.clone()]);
    let preview = service.preview_import(&context, id, FileKind::detect(file), file.clone()).await;
    let error_code = preview.as_ref().err().map(|error| error.code).or(error_code);
    let page = UploadPage { request, draft, file_name, file, concurrent_changes, preview };
    render_page(&page, error_code)
}
