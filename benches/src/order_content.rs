//! Generates the JSON content of orders, at about 100 bytes per line.

use std::fmt::NumBuffer;

pub const SKU_COUNT: usize = 50_000;
pub const SUPPLIER_COUNT: usize = 200;
const DESCRIPTIONS: [&str; 8] = [
    "Ball bearing",
    "Hex bolt",
    "Chain ring",
    "Brake pad",
    "Head tube",
    "Lock washer",
    "Seat post",
    "Wheel rim",
];

/// Appends an order to `body`. `seed` determines its supplier and SKUs; its quantities are random.
pub fn write_order(body: &mut Vec<u8>, seed: usize, line_count: usize) {
    let sku_indexes =
        (0..line_count).map(|line_index| (seed * 7919 + line_index * 4729) % SKU_COUNT);
    write_order_with_skus(body, seed % SUPPLIER_COUNT, sku_indexes);
}

pub fn generate_order(seed: usize, line_count: usize) -> String {
    let mut body = Vec::new();
    write_order(&mut body, seed, line_count);
    String::from_utf8_lossy_owned(body)
}

/// Appends an order to `body`, with a line of random quantity for each of `sku_indexes`.
pub fn write_order_with_skus(
    body: &mut Vec<u8>,
    supplier_index: usize,
    sku_indexes: impl Iterator<Item = usize>,
) {
    write_number(body, r#"{"supplier":"Supplier "#, supplier_index);
    body.extend_from_slice(br#"","currency":"USD","destination":"Leeds","lines":["#);
    for (line_index, sku_index) in sku_indexes.enumerate() {
        if line_index > 0 {
            body.push(b',');
        }
        write_number(body, r#"{"sku":"SK-"#, sku_index);
        body.extend_from_slice(br#"","description":""#);
        body.extend_from_slice(DESCRIPTIONS[sku_index % DESCRIPTIONS.len()].as_bytes());
        write_number(body, " ", sku_index % 97);
        write_number(body, r#"","quantity":""#, fastrand::usize(1..1000));
        write_number(body, r#"","unit_cost":""#, sku_index % 90 + 1);
        write_number(body, ".", sku_index % 89 + 10);
        write_number(body, r#"","on_hand":""#, fastrand::usize(0..100));
        body.extend_from_slice(br#""}"#);
    }
    body.extend_from_slice(b"]}");
}

fn write_number(body: &mut Vec<u8>, prefix: &str, number: usize) {
    body.extend_from_slice(prefix.as_bytes());
    body.extend_from_slice(number.format_into(&mut NumBuffer::new()).as_bytes());
}
