//! Runs the PostgreSQL-only tests when `TEST_DATABASE_URL` is set.
//!
//! They are named `postgres_*` and marked `#[ignore]`, because the test harness cannot skip a test
//! at run time, and a `cfg` from `build.rs` would rebuild the library whenever the variable
//! changed.

use std::{env, process::Command};

use crate::support::get_test_database_url;

const POSTGRES_ONLY_FILTER: &str = "::postgres_";

/// Runs this test binary again, on the PostgreSQL-only tests. All must pass if the variable is set,
/// and all must be ignored if it is not.
#[test]
fn database_url_enables_postgres_only_tests() {
    let has_database_url = get_test_database_url().is_some();
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg(POSTGRES_ONLY_FILTER).args(has_database_url.then_some("--include-ignored"));

    let output = command.output().unwrap();

    let report = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
    assert!(output.status.success(), "{report}");
    let any_passed = !report.contains(" 0 passed;");
    let any_ignored = !report.contains(" 0 ignored;");
    assert_eq!((any_passed, any_ignored), (has_database_url, !has_database_url), "{report}");
}
