//! A tool's error result: the API's problem details, and a `next_step` for the model.

use serde_json::json;

use crate::{
    domain::{Code, Code::*, Error},
    http::problem::Problem,
};

pub fn format_error(error: &Error) -> String {
    let mut problem = json!(Problem::from(error));
    problem["next_step"] = get_next_step(error.code).into();
    problem.to_string()
}

fn get_next_step(code: Code) -> &'static str {
    match code {
        StaleToken | GenerationReused => {
            "Stop. Another agent has taken this draft over, and this call changed nothing. Discard \
             your plan. Do not acquire the draft again to resend it: that would overwrite newer \
             work. Report that you lost the draft."
        }
        GrantEnded | EpochEnded => {
            "Stop. You no longer hold this draft, and this call changed nothing. Discard your \
             plan; do not acquire the draft again to resend it. Report that you lost the draft."
        }
        DraftNotOpen | DraftDeleted => {
            "Stop working on this draft; agents can no longer change it. Do not create another \
             draft for the same order."
        }
        TokenRequired | InvalidToken => {
            "Pass as `token` the exact text that create_draft, acquire_draft or claim_next_draft \
             gave you for this draft. If you have none, or that one is rejected, stop."
        }
        RateLimited => {
            "Stop. This request changed nothing, and was rejected too often; see `rejected_as`. \
             Do not send it again. Report this to your operator."
        }
        LeaseHeld => {
            "Another agent is working on this draft. Leave it, or wait `retry_after_seconds`. Do \
             not force a takeover with `supersedes` unless you were told to."
        }
        ReferenceTaken => {
            "This order already has a draft. Call get_draft with `id` as `draft_id`. Do not \
             change the reference to make a second one."
        }
        RevisionRequired | RevisionMismatch => {
            "Call get_draft, plan again from its content, and pass its `etag` as `if_match`."
        }
        InvalidRequest | MalformedRequest | TooLarge | UnsupportedMediaType => {
            "Nothing changed. Correct the arguments as `detail` and `errors` say, and call again."
        }
        IdempotencyKeyReused => "This is a different call. Give it a new `idempotency_key`.",
        NotFound => "Use an `id` from list_drafts as `draft_id`, not the draft's `number`.",
        Unavailable | RequestTimeout => {
            "Wait 1 s, then retry the same call with the same `idempotency_key`. If it had \
             none and `may_have_taken_effect` is true, first read the draft to see whether it did."
        }
        OutsideAuthority | Unauthenticated | Forbidden | MethodNotAllowed | NameTaken
        | CursorLost | Internal => "Stop, and report this to your operator.",
    }
}
