//! Exports and imports orders as CSV and xlsx. It works on byte buffers and does no I/O.

mod export;
mod field;
mod formula_escape;
mod import;

pub use self::{
    export::{ExportedFile, Format, events::EventFormat, export},
    import::{FileKind, Imported, import},
};

const XLSX_MEDIA_TYPE: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
