//! The OpenAPI document and the agent guide cover every route and error code.
//! `clients/python/tests/test_openapi.py` validates responses against the document.

use std::collections::BTreeSet;

use draftfence::{
    domain::{Code, LINES_MAX},
    http::routes,
    service::{bulk_decisions::DECISIONS_MAX, pagination::LIMIT_MAX},
};
use serde_json::Value;
use strum::VariantArray;

use crate::support::{App, get_string};

fn fetch_document(app: &App) -> Value {
    app.server.create_client("").get("/openapi.json").expect_status(200)
}

#[test]
fn document_lists_exactly_the_api_routes() {
    let document = fetch_document(&App::start());
    let mut documented = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            assert!(operation["summary"].is_string(), "{method} {path} has no doc comment");
            documented.insert(format!("{} {path}", method.to_uppercase()));
        }
    }

    let served =
        routes::list_endpoints().into_iter().filter(|endpoint| endpoint.path.starts_with("/v1/"));
    assert_eq!(
        documented,
        served.map(|endpoint| format!("{} {}", endpoint.method, endpoint.path)).collect()
    );
    assert!(get_string(&document["openapi"]).starts_with("3.1."));
}

#[test]
fn schema_references_resolve() {
    let document = fetch_document(&App::start());
    let json = document.to_string();
    let references =
        json.split("\"$ref\":\"#").skip(1).map(|suffix| suffix.split('"').next().unwrap());

    let references: BTreeSet<_> = references.collect();
    assert!(references.contains("/components/schemas/Content"));
    for reference in references {
        assert!(document.pointer(reference).is_some_and(Value::is_object), "{reference}");
    }
}

#[test]
fn documented_limits_match_and_example_is_valid() {
    let app = App::start();
    let document = fetch_document(&app);
    let schemas = &document["components"]["schemas"];
    let pagination_parameters = document["paths"]["/v1/keys"]["get"]["parameters"].clone();

    assert_eq!(schemas["Content"]["properties"]["lines"]["maxItems"], LINES_MAX);
    assert_eq!(schemas["DecisionsRequest"]["properties"]["items"]["maxItems"], DECISIONS_MAX);
    assert_eq!(pagination_parameters[0]["schema"]["maximum"], LIMIT_MAX);
    let grant = app.agent_a.acquire_lease(&app.create_draft());
    app.agent_a.save_draft(&grant, schemas["Content"]["example"].clone()).expect_status(200);
}

#[test]
fn every_error_code_is_documented() {
    let operations = fetch_document(&App::start())["paths"].to_string();
    let guide = include_str!("../../docs/agents.md");
    let rows = guide.lines().filter_map(|line| line.strip_prefix("| `")?.split_once(" | "));
    let first_cells: Vec<_> = rows.map(|(cell, _)| cell).collect();

    for code in Code::VARIANTS {
        let name = format!("{}`", code.as_str());
        assert!(first_cells.contains(&name.as_str()), "the guide lacks {code:?}");
        // No operation returns `MethodNotAllowed`: it means that no operation matched.
        assert!(*code == Code::MethodNotAllowed || operations.contains(&name), "{code:?}");
    }
}

#[test]
fn docs_page_is_public_and_self_hosted() {
    let app = App::start();
    let unauthenticated = app.server.create_client("");
    let page = unauthenticated.get("/docs");

    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'self'"));
    let html = page.text();
    let files: Vec<_> = html.split('"').filter(|part| part.starts_with("/docs/")).collect();
    assert!(!files.is_empty() && !html.contains("//"));
    for file in files {
        unauthenticated.get(file).expect_status(200);
    }
    assert!(
        unauthenticated
            .get("/docs/swagger-initializer.js")
            .text()
            .contains(r#""validatorUrl": "none""#)
    );
    unauthenticated.get("/docs/missing.js").expect_error(404, "not_found");
}
