//! Importing xlsx cells, whose stored and displayed values can differ.

use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet};
use serde_json::json;

use super::{
    XLSX, assert_validation_error, create_draft_in_currency, get_lines, import_file,
    limits::{HEADER_ROW, build_workbook_from_rows},
    preview_file,
};
use crate::support::App;

/// Builds a workbook that orders 100 of A1 in its second row, then applies `change`.
fn build_workbook(change: impl FnOnce(&mut Worksheet)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    change(write_order(workbook.add_worksheet(), 0, 0));
    workbook.save_to_buffer().unwrap()
}

fn write_order(sheet: &mut Worksheet, row: u32, column: u16) -> &mut Worksheet {
    sheet.write_row(row, column, ["SKU", "Quantity", "Cost", "Barcode"]).unwrap();
    sheet.write(row + 1, column, "A1").unwrap().write(row + 1, column + 1, 100).unwrap()
}

#[test]
fn float_cost_is_imported_as_displayed() {
    let app = App::start();
    for stored in ["4.3499999999999996", "4.3500000000000005"] {
        let row =
            format!("<row><c t='str'><v>A1</v></c><c><v>100</v></c><c><v>{stored}</v></c></row>");
        let response = import_file(
            &app,
            &app.create_draft(),
            XLSX,
            build_workbook_from_rows(&[HEADER_ROW, &row].concat()),
        );
        assert_eq!(
            (&get_lines(&response)[0]["unit_cost"], &response["total"]),
            (&json!("4.35"), &json!("435.00"))
        );
    }
}

#[test]
fn numeric_codes_text_numbers_and_formulas_are_parsed() {
    let app = App::start();
    let file = build_workbook(|sheet| {
        sheet.write_with_format(1, 0, 17, &Format::new().set_num_format("0000")).unwrap();
        sheet.write(1, 1, Formula::new("=6*8").set_result("48")).unwrap();
        sheet.write(1, 2, " 4,75 ").unwrap().write(1, 3, 5_012_345_678_900_u64).unwrap();
    });
    assert_eq!(
        get_lines(&preview_file(&app, &app.create_draft(), XLSX, file)),
        json!([{"sku": "0017", "quantity": "48", "unit_cost": "4.75", "barcode": "5012345678900"}])
    );
}

#[test]
fn order_must_be_on_exactly_one_visible_sheet() {
    let app = App::start();
    let draft = app.create_draft();
    let build_file = |is_old_hidden| {
        let mut workbook = Workbook::new();
        workbook.add_worksheet().write(0, 0, "Notes").unwrap();
        write_order(workbook.add_worksheet(), 3, 2).write(0, 0, "Week 1").unwrap();
        let old = write_order(workbook.add_worksheet().set_name("Old").unwrap(), 0, 0);
        old.write(1, 1, 7).unwrap().set_hidden(is_old_hidden);
        workbook.save_to_buffer().unwrap()
    };
    assert_eq!(
        get_lines(&preview_file(&app, &draft, XLSX, build_file(true))),
        json!([{"sku": "A1", "quantity": "100"}])
    );
    assert_validation_error(
        &preview_file(&app, &draft, XLSX, build_file(false)),
        "",
        "`Sheet2` and `Old`",
    );
}

#[test]
fn cells_with_lost_values_are_rejected() {
    let app = App::start();
    let draft = create_draft_in_currency(&app, "USD", json!([{"sku": "12.500", "quantity": 1}]));
    let build_with_number = |column, number: f64, format: &str| {
        let format = Format::new().set_num_format(format);
        build_workbook(|sheet| _ = sheet.write_with_format(1, column, number, &format).unwrap())
    };
    let build_with_cost_cell = |cell: &str| {
        build_workbook_from_rows(&format!(
            "{HEADER_ROW}<row><c t='str'><v>A</v></c><c><v>1</v></c>{cell}</row>"
        ))
    };
    let cases = [
        (build_with_number(0, 12.5, "General"), "/rows/2/sku", "`12.500`"),
        (build_with_number(0, 46_000.0, "d-mmm"), "/rows/2/sku", "date"),
        (
            build_with_number(3, 1.234_567_890_123_45e17, "General"),
            "/rows/2/barcode",
            "lost digits",
        ),
        (build_with_number(2, 10.0 / 3.0, "0.00"), "/rows/2/unit_cost", "6 decimal places"),
        (build_with_cost_cell("<c t='e'><v>#N/A</v></c>"), "/rows/2/unit_cost", "error"),
        (build_with_cost_cell("<c><f>2*2</f><v></v></c>"), "/rows/2/unit_cost", "no result"),
        (b"sku,quantity\nA,1".to_vec(), "", "not a readable xlsx"),
        (build_workbook(|_| ())[..2000].to_vec(), "", "not a readable xlsx"),
    ];
    for (file, pointer, expected_detail) in cases {
        assert_validation_error(&import_file(&app, &draft, XLSX, file), pointer, expected_detail);
    }
}
