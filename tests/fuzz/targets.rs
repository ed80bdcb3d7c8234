//! The libFuzzer entry point for all targets. `FUZZ_TARGET` selects one. The `run` script builds
//! and runs it.

#![no_main]

mod parsers;
mod requests;

use std::sync::LazyLock;

static FUZZ_FUNCTION: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
        "numbers" => parsers::fuzz_number,
        "json" => parsers::fuzz_json,
        "csv" => parsers::fuzz_csv,
        "xlsx" => parsers::fuzz_xlsx,
        "tokens" => parsers::fuzz_token,
        "cursors" => requests::fuzz_cursor,
        "headers" => requests::fuzz_headers,
        name => panic!("unknown FUZZ_TARGET {name:?}"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| FUZZ_FUNCTION(input));
