//! Writes an order as RFC 4180 CSV.

use std::borrow::Cow;

use crate::{
    domain::Content,
    spreadsheets::{
        field::{Field, Value},
        formula_escape::escape_formula,
    },
};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// If `is_internal`, an extra last column has the rationale in its first row.
pub fn write_order(content: &Content, is_internal: bool) -> Vec<u8> {
    let fields = Field::list_exported(is_internal);
    let names = fields.iter().map(|field| field.name()).chain(is_internal.then_some("rationale"));
    let mut file = format_row(names.map(|name| Some(Value::Text(name))));
    let mut rationale = content.rationale.as_deref().map(Value::Text);
    for line in &content.lines {
        let values = fields.iter().map(|field| field.get(line));
        file += &format_row(values.chain(is_internal.then(|| rationale.take())));
    }
    // Excel misdecodes UTF-8 without a BOM. Some programs reject one, so ASCII files omit it.
    if !file.is_ascii() {
        file.insert(0, BYTE_ORDER_MARK);
    }
    file.into_bytes()
}

pub fn write_shopify_order(content: &Content) -> Vec<u8> {
    let fields = [Field::Sku, Field::Barcode, Field::SupplierSku, Field::Quantity, Field::UnitCost];
    let mut file = "SKU,Barcode,Supplier SKU,Quantity,Cost,Tax\r\n".to_owned();
    for line in &content.lines {
        file += &format_row(fields.iter().map(|field| field.get(line)).chain([None]));
    }
    file.into_bytes()
}

fn format_row<'a>(values: impl Iterator<Item = Option<Value<'a>>>) -> String {
    let format_cell = |value| match value {
        None => String::new(),
        Some(Value::Number(number)) => number.to_string(),
        Some(Value::Text(text)) => escape_cell(text).into_owned(),
    };
    values.map(format_cell).collect::<Vec<_>>().join(",") + "\r\n"
}

/// The csv crate quotes for its own separator only. A spreadsheet that also splits at `;` or a
/// tab would then start a new cell, perhaps a formula, in the middle of the text.
pub fn escape_cell(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| matches!(byte, b',' | b';' | b'\t' | b'|' | b'"' | b'\r' | b'\n')) {
        return format!("\"{}\"", escape_formula(text).replace('"', "\"\"")).into();
    }
    escape_formula(text)
}
