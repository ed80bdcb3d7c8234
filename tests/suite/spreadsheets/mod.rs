//! Exporting orders as spreadsheets, and importing spreadsheets as edits.

mod csv_import;
mod edits;
mod export;
mod limits;
mod xlsx_import;

use serde_json::{Value, json};

use crate::support::{App, Draft, Response, get_string};

const CSV: &str = "text/csv";
const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

fn create_draft_in_currency(app: &App, currency: &str, lines: Value) -> Draft {
    let content = json!({"supplier": "Litware, Inc.", "currency": currency, "lines": lines});
    app.agent_a.create_draft(json!({"content": content}))
}

fn import_file(app: &App, draft: &Draft, media_type: &str, file: impl Into<Vec<u8>>) -> Response {
    app.merchant.build_if_match_request("POST", "/edits", draft).body(media_type, file).send()
}

fn preview_file(app: &App, draft: &Draft, media_type: &str, file: impl Into<Vec<u8>>) -> Response {
    app.merchant
        .build_if_match_request("POST", "/edits?preview=true", draft)
        .body(media_type, file)
        .send()
}

#[track_caller]
fn export_draft(app: &App, draft: &Draft, query: &str) -> Response {
    let response = app.merchant.get(&draft.build_path(&format!("export?{query}")));
    response.expect_status(200);
    response
}

/// Returns the lines of a draft or preview response.
#[track_caller]
fn get_lines(response: &Response) -> Value {
    response.expect_status(200)["content"]["lines"].clone()
}

/// Asserts exactly one validation error, at `pointer`, whose detail contains `expected_detail`.
#[track_caller]
fn assert_validation_error(response: &Response, pointer: &str, expected_detail: &str) {
    assert_eq!(response.get_error_pointers(), [pointer], "{}", response.text());
    assert!(
        get_string(&response["errors"][0]["detail"]).contains(expected_detail),
        "{}",
        response.text()
    );
}
