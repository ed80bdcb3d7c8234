//! The OpenAPI 3.1 document, generated from the handlers in [`super::api`], and Swagger UI.

mod operation;
mod problems;
pub(super) mod schemas;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use actix_web::{
    HttpResponse,
    http::{Method, header},
    web::{Bytes, Path},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_swagger_ui::Config;

use super::{api::Handlers, routes::Endpoint};
use crate::domain::{Code, Error, Result};

/// The page runs only this server's scripts, and can connect to no other origin.
const CONTENT_SECURITY_POLICY: &str = "default-src 'self'; img-src 'self' data:; \
                           style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

pub(super) static DOCUMENT: LazyLock<Value> = LazyLock::new(build_document);
/// Anyone may request these two, so every response shares their bytes.
static DOCUMENT_JSON: LazyLock<Bytes> = LazyLock::new(|| DOCUMENT.to_string().into());
/// Each Swagger UI file's media type and content, by name.
static SWAGGER_FILES: LazyLock<Mutex<HashMap<String, (String, Bytes)>>> =
    LazyLock::new(Mutex::default);

pub fn list_endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::new(Method::GET, "/openapi.json", get_document),
        Endpoint::new(Method::GET, "/docs", async || get_docs_file("page.html")),
        Endpoint::new(Method::GET, "/docs/{file}", async |file: Path<String>| get_docs_file(&file)),
    ]
}

async fn get_document() -> HttpResponse {
    HttpResponse::Ok().content_type(header::ContentType::json()).body(DOCUMENT_JSON.clone())
}

fn build_document() -> Value {
    let mut document = json!(Handlers::openapi());
    document["info"] = json!({
        "title": env!("CARGO_PKG_NAME"),
        "version": env!("CARGO_PKG_VERSION"),
        "summary": env!("CARGO_PKG_DESCRIPTION"),
        "description": include_str!("introduction.md"),
        "license": {"name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE")},
    });
    document["security"] = json!([{"key": []}]);
    document["components"]["securitySchemes"] = json!({"key": {
        "type": "http", "scheme": "bearer",
        "description": "An API key from `draftfence key create`.",
    }});
    for (path, methods) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            operation::add_implied_fields(operation, method, path);
        }
    }
    schemas::normalize_components(&mut document);
    document
}

fn get_docs_file(name: &str) -> Result<HttpResponse> {
    let mut response = HttpResponse::Ok();
    response.insert_header((header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY));
    if name == "page.html" {
        return Ok(response
            .content_type("text/html; charset=utf-8")
            .body(include_str!("page.html")));
    }
    let (media_type, bytes) = load_swagger_file(name)?;
    Ok(response.content_type(media_type).body(bytes))
}

fn load_swagger_file(name: &str) -> Result<(String, Bytes)> {
    let not_found = || Code::NotFound.with_detail("No Swagger UI file has this name. Open /docs.");
    // The library accepts several spellings of a path, and each would be cached separately.
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte)) {
        return Err(not_found());
    }
    let mut files = SWAGGER_FILES.lock();
    if !files.contains_key(name) {
        let config = Config::from("/openapi.json").use_base_layout().validator_url("none");
        let file = utoipa_swagger_ui::serve(name, Arc::new(config)).map_err(Error::internal)?;
        let file = file.ok_or_else(not_found)?;
        files.insert(name.to_owned(), (file.content_type, file.bytes.into_owned().into()));
    }
    Ok(files[name].clone())
}
