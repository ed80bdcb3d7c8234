//! Adds what follows from an operation's method and path, so that no handler repeats it.

use serde_json::{Value, json};

use super::{problems, schemas};
use crate::http::headers::IDEMPOTENCY_KEY_BYTES_MAX;

pub fn add_implied_fields(operation: &mut Value, method: &str, path: &str) {
    let is_idempotent = method != "get" && !path.starts_with("/v1/keys");
    let names = path.split('/').filter_map(|segment| segment.strip_circumfix('{', '}'));
    let mut parameters: Vec<_> = names.map(|name| describe_path_parameter(path, name)).collect();
    parameters.extend(operation["parameters"].as_array().into_iter().flatten().cloned());
    parameters.extend(is_idempotent.then(describe_idempotency_key));
    // A parameter is omitted, never null.
    parameters.iter_mut().for_each(|parameter| schemas::remove_null_type(&mut parameter["schema"]));
    operation["parameters"] = parameters.into();

    if let Some(body) = operation.pointer_mut("/requestBody/content/application~1json/schema") {
        schemas::remove_null_type(body);
    }
    for (_, response) in operation["responses"].as_object_mut().into_iter().flatten() {
        if is_idempotent {
            response["headers"]["Idempotent-Replayed"] = json!({
                "description": "Present if this is the stored response to an earlier request.",
                "schema": {"type": "string", "enum": ["true"]},
            });
        }
        if let Some(etag) = response.pointer_mut("/headers/ETag") {
            etag["description"] = "The revision's `etag`, in quotes.".into();
        }
    }
    for (status, response) in problems::describe_errors(operation, method, path) {
        operation["responses"][status.to_string()] = response;
    }
}

fn describe_path_parameter(path: &str, name: &str) -> Value {
    let number = json!({"type": "integer", "format": "int64", "minimum": 1});
    let (description, schema) = match name {
        "id" if path.starts_with("/v1/audit") => ("The event's `id`.", number),
        "id" => ("The draft's `id`.", json!({"type": "string", "format": "uuid"})),
        "n" => ("The revision's number.", number),
        _ => ("The API key's name.", json!({"type": "string", "minLength": 1})),
    };
    json!({
        "name": name, "in": "path", "required": true, "description": description, "schema": schema,
    })
}

fn describe_idempotency_key() -> Value {
    json!({
        "name": "Idempotency-Key",
        "in": "header",
        "description": "ASCII text of your choice, unique per request. For at least 24 hours, \
                        a retry returns the first response and changes nothing.",
        "schema": {"type": "string", "minLength": 1, "maxLength": IDEMPOTENCY_KEY_BYTES_MAX},
    })
}
