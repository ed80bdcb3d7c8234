//! `draftfence verify`

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressStyle};

use crate::service::{Progress, Service};

pub async fn run(service: &Service) -> anyhow::Result<()> {
    // Drawn on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{spinner} {elapsed} {bar:30} {msg}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let report_progress = |progress: Progress| {
        bar.set_length(progress.events_in_store);
        bar.set_position(progress.events);
        bar.set_message(describe_progress(progress));
    };
    let mut violation_count = 0_u64;
    let mut report_violation = |violation| {
        violation_count += 1;
        // If standard output fails, the exit status still reports the violation.
        bar.suspend(|| drop(print_line!("{violation}")));
    };
    let result = service.verify(&mut report_violation, &report_progress).await;
    bar.finish_and_clear();
    let checked = describe_progress(result?);
    ensure!(
        violation_count == 0,
        "the history violates the guarantees; violations: {violation_count}, in {checked}"
    );
    print_line!("The guarantees hold. Checked {checked}.")
}

fn describe_progress(Progress { drafts, revisions, events, .. }: Progress) -> String {
    format!("{drafts} drafts, {revisions} revisions and {events} audit events")
}
