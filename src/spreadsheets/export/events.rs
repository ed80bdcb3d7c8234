//! Encodes audit events as CSV or NDJSON, one chunk at a time.

use std::fmt::Write;

use super::{CSV_MEDIA_TYPE, csv::escape_cell};
use crate::domain::{
    Amount, DraftId, EpochId, Event, EventId, EventKind, Generation, RevisionNumber, Time,
};

#[derive(Clone, Copy, Debug)]
#[derive(strum::Display, strum::EnumString, strum::VariantNames, utoipa::ToSchema)]
#[schema(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventFormat {
    Csv,
    Ndjson,
}

impl EventFormat {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => CSV_MEDIA_TYPE,
            Self::Ndjson => "application/x-ndjson",
        }
    }

    pub fn header(self) -> &'static str {
        match self {
            Self::Csv => CSV_HEADER,
            Self::Ndjson => "",
        }
    }

    /// The last line of a truncated export. It is neither valid CSV nor valid JSON.
    pub fn truncation_marker(self) -> &'static str {
        "\"INCOMPLETE: the export failed here, and later events are missing\n"
    }

    pub fn encode_rows(self, events: &[Event]) -> serde_json::Result<Vec<u8>> {
        match self {
            Self::Csv => Ok(encode_csv_rows(events).into_bytes()),
            Self::Ndjson => events.iter().try_fold(Vec::new(), |mut file, event| {
                serde_json::to_writer(&mut file, event)?;
                file.push(b'\n');
                Ok(file)
            }),
        }
    }
}

/// Generates the header and the row encoder from one list of [`Event`]'s fields, in column order.
/// The pattern fails to compile if the list omits a field.
macro_rules! define_csv_columns {
    ($first:ident, $($column:ident,)*) => {
        const CSV_HEADER: &str = concat!(stringify!($first), $(",", stringify!($column),)* "\r\n");

        fn encode_csv_rows(events: &[Event]) -> String {
            let mut output = String::new();
            for Event { $first, $($column),* } in events {
                $first.write_cell(&mut output);
                $(output.push(','); $column.write_cell(&mut output);)*
                output.push_str("\r\n");
            }
            output
        }
    };
}

define_csv_columns! {
    id, occurred_at, epoch, merchant, draft_id, kind, reason, operation, actor, request_id, detail,
    holder, generation, high_water_generation, revision, currency, total, previous_holder,
    previous_generation, previous_expires_at, current_holder, attempted_total, attempted_currency,
}

trait CsvCell {
    fn write_cell(&self, output: &mut String);
}

impl<T: CsvCell> CsvCell for Option<T> {
    fn write_cell(&self, output: &mut String) {
        if let Some(value) = self {
            value.write_cell(output);
        }
    }
}

macro_rules! impl_csv_cell {
    ($($($type:ty),+ => $format:expr;)*) => {$($(
        impl CsvCell for $type {
            fn write_cell(&self, output: &mut String) {
                // Writing to a String cannot fail.
                _ = write!(output, "{}", $format(self));
            }
        }
    )+)*};
}

impl_csv_cell! {
    // Only a `String` can contain client-supplied text. Times have the same format as in JSON.
    String => escape_cell;
    Time => |time: &Time| time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true);
    Amount, DraftId, EpochId, EventId, EventKind, Generation, RevisionNumber => |value| value;
}
