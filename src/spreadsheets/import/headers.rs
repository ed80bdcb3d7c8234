//! Matches column headers to fields.

use strum::VariantArray;

use crate::{domain::Currency, spreadsheets::field::Field};

pub const HEADER_BYTES_MAX: usize = 200;
/// A restock report's `Price` is the selling price, not the cost.
const RESTOCK_QUANTITIES: [&str; 2] = ["replenishment", "recommendedreplenishmentqty"];

/// A field's aliases and fallback aliases, normalized and separated by spaces. The fallbacks are
/// tried in order, and only if no header matches the field's name or an alias.
fn get_aliases(field: Field) -> [&'static str; 2] {
    match field {
        Field::Sku => [
            "merchantsku sellersku variantsku productsku itemsku itemcode productcode productid",
            "productnumber itemnumber itemno partnumber partno stockcode code",
        ],
        Field::Description => {
            ["itemdescription productdescription", "itemname productname producttitle title name"]
        }
        Field::Quantity => [
            "qty qtyordered quantityordered orderqty orderquantity orderedqty orderedquantity",
            "replenishment recommendedreplenishmentqty toorder ordered",
        ],
        Field::UnitCost => [
            "cost costbase costprice costperitem costperunit purchaseprice",
            "unitprice rate price",
        ],
        Field::Unit => ["uom unitofmeasure", ""],
        Field::SupplierSku => ["vendorsku suppliercode supplierpartnumber", ""],
        Field::Barcode => ["variantbarcode", "gtin ean upc"],
        Field::PackSize => ["casepack casesize", ""],
        Field::MinQuantity => ["moq minqty minimumquantity minimumorderquantity", ""],
        Field::OnHand => ["instock stockonhand qtyonhand", "stock"],
        Field::LeadTimeDays => ["leadtime", ""],
        Field::OnOrder | Field::DailySales | Field::Reason => ["", ""],
    }
}

/// For each field, the indexes of its highest-priority headers. More than one is a duplicate.
pub fn match_fields(headers: &[&str], currency: Currency) -> Vec<(Field, Vec<usize>)> {
    let mut names: Vec<_> = headers.iter().map(|header| normalize(header, currency)).collect();
    if names.iter().any(|name| RESTOCK_QUANTITIES.contains(&name.as_str())) {
        names.iter_mut().filter(|name| *name == "price").for_each(String::clear);
    }
    let match_field = |field: Field| {
        let [aliases, fallbacks] = get_aliases(field);
        let field_name = field.name().replace('_', "");
        let find_indexes = |aliases: &str| -> Vec<usize> {
            let is_alias = |name: &str| aliases.split_whitespace().any(|alias| alias == name);
            let is_match = |index: &usize| names[*index] == field_name || is_alias(&names[*index]);
            (0..names.len()).filter(is_match).collect()
        };
        let priorities = std::iter::once(aliases).chain(fallbacks.split_whitespace());
        Some((field, priorities.map(find_indexes).find(|indexes| !indexes.is_empty())?))
    };
    Field::VARIANTS.iter().copied().filter_map(match_field).collect()
}

pub fn find_currency(headers: &[&str], currency: Currency) -> Option<usize> {
    let mut names = headers.iter().map(|header| normalize(header, currency));
    names.position(|name| name == "currency" || name == "currencycode")
}

/// Keeps only the letters and digits of `header`, in lower case.
fn normalize(header: &str, currency: Currency) -> String {
    if header.len() > HEADER_BYTES_MAX {
        return String::new();
    }
    let name = header.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
    // Odoo and ERPNext name the table in each header.
    let name = name.trim_start_matches("orderlines").trim_end_matches("items");
    name.trim_end_matches(&currency.code().to_lowercase()).to_owned()
}
