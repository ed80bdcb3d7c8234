//! The errors of an operation: those that its parameters imply, and those that its handler names.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use strum::VariantArray;

use crate::{
    domain::{Code, Code::*},
    http::problem::{Problem, get_http_status},
};

/// Returns the error responses of `operation`, by HTTP status.
pub fn describe_errors(operation: &Value, method: &str, path: &str) -> BTreeMap<u16, Value> {
    let mut by_status = BTreeMap::<u16, Vec<Code>>::new();
    for &code in Code::VARIANTS.iter().filter(|code| can_occur(**code, operation, method, path)) {
        by_status.entry(get_http_status(code).as_u16()).or_default().push(code);
    }
    by_status.into_iter().map(|(status, codes)| (status, describe_response(&codes))).collect()
}

fn can_occur(code: Code, operation: &Value, method: &str, path: &str) -> bool {
    let parameters = || operation["parameters"].as_array().into_iter().flatten();
    let has_parameter = |name: &str| parameters().any(|parameter| parameter["name"] == name);
    let description = operation["description"].as_str().unwrap_or_default();
    let is_implied = match code {
        MalformedRequest | Unauthenticated | Forbidden | InvalidRequest | Unavailable
        | Internal => true,
        TooLarge | UnsupportedMediaType | RequestTimeout => method != "get",
        NotFound => path.contains('{'),
        IdempotencyKeyReused => has_parameter("Idempotency-Key"),
        TokenRequired | InvalidToken | EpochEnded | StaleToken | GrantEnded | GenerationReused
        | RateLimited => has_parameter("Fencing-Token"),
        DraftDeleted | DraftNotOpen | RevisionRequired | RevisionMismatch => {
            has_parameter("If-Match")
        }
        _ => false,
    };
    is_implied || description.contains(&format!("`{}`", code.as_str()))
}

fn describe_response(codes: &[Code]) -> Value {
    let lines: Vec<_> = codes
        .iter()
        .map(|code| format!("- `{}`: {}", code.as_str(), describe_code(*code)))
        .collect();
    let build_example = |code: &Code| {
        let error = code.with_detail(describe_code(*code));
        (code.as_str(), json!({"value": Problem::from(&error)}))
    };
    let mut response = json!({
        "description": lines.join("\n"),
        "content": {"application/problem+json": {
            "schema": {"$ref": "#/components/schemas/Problem", "properties": {"code": {"enum": codes}}},
            "examples": codes.iter().map(build_example).collect::<BTreeMap<_, _>>(),
        }},
    });
    if [Unavailable, LeaseHeld, RateLimited].iter().any(|code| codes.contains(code)) {
        response["headers"]["Retry-After"] =
            json!({"description": "Seconds to wait.", "schema": {"type": "integer"}});
    }
    response
}

fn describe_code(code: Code) -> &'static str {
    match code {
        MalformedRequest => "The body, the query or a header cannot be parsed.",
        TooLarge => "The body is over 8 MiB.",
        UnsupportedMediaType => {
            "The operation does not accept this Content-Type or Content-Encoding."
        }
        MethodNotAllowed => "The path does not allow this method.",
        RequestTimeout => "The body took too long to arrive.",
        Unauthenticated => "The API key is missing, unknown or revoked.",
        Forbidden => "The API key's role or merchant does not allow the request.",
        NotFound => "The resource does not exist, or belongs to another merchant.",
        InvalidRequest => "A value is invalid; `errors` lists every validation error.",
        IdempotencyKeyReused => "The Idempotency-Key was used with another body or token.",
        TokenRequired => "The request needs a Fencing-Token.",
        InvalidToken => "The token was not issued for this draft, or has an invalid claim.",
        DraftDeleted => "The draft was deleted.",
        EpochEnded => "The token is from an earlier epoch of the store.",
        StaleToken => "The token's generation is not the draft's high-water generation.",
        DraftNotOpen => "The draft's status forbids the request.",
        GrantEnded => "The grant was released or revoked.",
        GenerationReused => "Another grant holds this generation.",
        RevisionRequired => "The request needs If-Match, with an etag.",
        RevisionMismatch => "The etag is not the current one.",
        LeaseHeld => "The draft has a live lease.",
        OutsideAuthority => "An external authority decides who owns this draft.",
        ReferenceTaken => "Another draft has this reference; `id` names it.",
        NameTaken => "An API key has, or once had, this name.",
        CursorLost => "The cursor points into history that a restore lost.",
        RateLimited => "Too many rejections within an hour; `rejected_as` has this one's code.",
        Unavailable => {
            "The server is overloaded or cannot reach the database; see `may_have_taken_effect`."
        }
        Internal => "The server failed. Its log has the cause.",
    }
}
