//! The view models and formatting that the pages share.

mod attribution;
mod chart;
mod diff_table;
mod event_description;
mod format;
mod line_edits;
mod line_table;
mod timeline;

pub use self::{
    attribution::{GrantActors, format_revision_author},
    chart::Chart,
    diff_table::DiffTable,
    event_description::{EventDescription, describe_event, describe_events},
    format::{FormatForDisplay, compute_line_amount, pad_unit_cost},
    line_edits::{LineEdits, RebasedEdits},
    line_table::{LineFilter, LineTable},
    timeline::Timeline,
};
