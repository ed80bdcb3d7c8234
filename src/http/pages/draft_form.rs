//! The draft page's form handlers: saving line edits, and deciding.

use actix_web::HttpResponse;

use super::{
    components::{LineEdits, LineFilter},
    draft::{FlashMessage, render_draft},
    request::PageRequest,
    response::{describe_error, redirect_to},
};
use crate::{
    auth::Permission,
    domain::{Code, Decision, IfMatch, Result},
    input,
    service::review::DecisionRequest,
};

pub async fn submit_form(request: &PageRequest<'_>) -> Result<HttpResponse> {
    request.context.principal.require(Permission::Review)?;
    let edits = LineEdits::from_form(&request.form, request.load_base_content().await?);
    let action = request.form.get("action");
    if action == "refresh" || (action == "save" && edits.by_index.is_empty()) {
        return render_draft(request, None, Some(edits)).await;
    }
    match apply_action(request, action, &edits).await {
        Ok(None) => Ok(redirect_to_draft(request, action)),
        Ok(flash) => render_draft(request, flash, None).await,
        Err(error) => {
            let text = match error.code {
                Code::RevisionMismatch => {
                    "Nothing was saved or decided: the draft changed while you had it open."
                }
                Code::DraftNotOpen => "Nothing changed: the draft has already been decided.",
                _ => describe_error(&error),
            };
            let flash = FlashMessage { error_code: Some(error.code), text: text.to_owned() };
            render_draft(request, Some(flash), Some(edits)).await
        }
    }
}

pub async fn retry_deliveries(request: &PageRequest<'_>) -> Result<HttpResponse> {
    request.service.retry_deliveries(&request.context, request.path_id()).await?;
    Ok(redirect_to_draft(request, ""))
}

pub fn redirect_to_draft(request: &PageRequest, completed_action: &str) -> HttpResponse {
    let filter = LineFilter::from_form(&request.form);
    redirect_to(&filter.build_url(request.path_id(), filter.page, completed_action))
}

/// Saves `edits`, then applies the decision in `action`. Returns a message to render instead of a
/// redirect, if there is one. It never returns an error once `edits` are saved.
async fn apply_action(
    request: &PageRequest<'_>,
    action: &str,
    edits: &LineEdits,
) -> Result<Option<FlashMessage>> {
    let comment = request.form.get("comment");
    let decision = (action != "save").then(|| parse_decision(action, comment)).transpose()?;
    let mut context = request.context.clone();
    let has_edits = !edits.by_index.is_empty();
    if has_edits {
        let content = input::validate_content(&edits.apply_to_base()?)?;
        let saved = request.service.edit_draft(&context, request.path_id(), content).await?;
        context.if_match = IfMatch(vec![saved.value.head.etag]);
    }
    let Some(decision) = decision else {
        // A redirect would discard the unsent comment.
        return Ok((!comment.is_empty()).then(|| FlashMessage::success("Your changes are saved.")));
    };
    // The merchant has not seen the new revision's total and flags yet.
    if has_edits && decision.decision == Decision::Approve {
        let text = "Your changes are saved. Check the new total, then approve.";
        return Ok(Some(FlashMessage::success(text)));
    }
    match request.service.decide_draft(&context, request.path_id(), decision).await {
        Err(error) if has_edits => {
            let text = "Your changes are saved, but the decision may not be. Check the status.";
            Ok(Some(FlashMessage { error_code: Some(error.code), text: text.to_owned() }))
        }
        result => result.map(|_| None),
    }
}

fn parse_decision(action: &str, comment: &str) -> Result<DecisionRequest> {
    let comment = comment.trim().replace("\r\n", "\n");
    let mut pairs = vec![("decision".to_owned(), action.to_owned())];
    pairs.extend((!comment.is_empty()).then(|| ("comment".to_owned(), comment)));
    input::from_pairs(&pairs)
}
