//! Exports an order as a file.

mod csv;
pub mod events;
mod xlsx;

use super::XLSX_MEDIA_TYPE;
use crate::domain::{Content, Draft, Error, Result};

const CSV_MEDIA_TYPE: &str = "text/csv; charset=utf-8";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[derive(strum::EnumString, strum::VariantNames, utoipa::ToSchema)]
#[schema(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    #[default]
    Csv,
    Xlsx,
    /// What Shopify's purchase order import reads.
    Shopify,
}

#[derive(Debug)]
pub struct ExportedFile {
    /// Contains no user-supplied text, so it is safe in a header.
    pub name: String,
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

/// Unless `is_internal` is set, the file is safe to send to the supplier.
pub fn export(
    draft: &Draft,
    content: &Content,
    format: Format,
    is_internal: bool,
) -> Result<ExportedFile> {
    let (extension, media_type, bytes) = match format {
        Format::Csv => ("csv", CSV_MEDIA_TYPE, csv::write_order(content, is_internal)),
        Format::Shopify => ("csv", CSV_MEDIA_TYPE, csv::write_shopify_order(content)),
        Format::Xlsx => {
            let result = xlsx::write_order(draft, content, is_internal);
            ("xlsx", XLSX_MEDIA_TYPE, result.map_err(Error::internal)?)
        }
    };
    let suffix = match format {
        Format::Shopify => "-shopify",
        _ if is_internal => "-internal",
        _ => "",
    };
    Ok(ExportedFile { name: format!("{}{suffix}.{extension}", draft.number), media_type, bytes })
}
