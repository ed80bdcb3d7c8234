//! CSV variants import the same lines as a canonical file, or fail with a specific validation
//! error.

use serde_json::json;

use super::{
    CSV, assert_validation_error, create_draft_in_currency, get_lines, import_file, preview_file,
};
use crate::support::{App, assert_fields};

#[test]
fn csv_dialects_import_the_same_lines() {
    let app = App::start();
    let draft = app.create_draft();
    let canonical =
        "sku,description,quantity,unit_cost\nA1,Crème,1200,4.75\n0017,Tape,2.5,1234.5\n";
    let build_csv = |separator: &str, [quantity_1, cost_1, quantity_2, cost_2]: [&str; 4]| {
        let rows = [
            ["sku", "description", "quantity", "unit_cost"],
            ["A1", "Crème", quantity_1, cost_1],
            ["0017", "Tape", quantity_2, cost_2],
        ];
        rows.map(|row| row.join(separator)).join("\n")
    };
    let files = [
        canonical.to_owned(),
        canonical.trim_end().to_owned(),
        format!("\u{feff}{canonical}"),
        canonical.replace('\n', "\r\n"),
        canonical.replace('\n', "\r"),
        canonical.replace(',', ";"),
        canonical.replace(',', "\t"),
        canonical.replace(',', "|"),
        canonical.replace(',', " , "),
        canonical.replace(',', ", ").replace("Tape", "\"Tape\""),
        format!("sep=;\n{}", canonical.replace(',', ";")),
        format!("Order for Litware; week 1\nExported,\"4 January, 2027\"\n\n{canonical}"),
        canonical.replace('\n', "\n\n  \n,,,\n"),
        canonical.replace('\n', ",\n"),
        canonical.replace("4.75", "4.75,"),
        canonical
            .replace("sku,description,quantity,unit_cost", " SKU ,Description,QTY,Unit Cost (USD)"),
        canonical.replace("0017,", "sku,description,quantity,unit_cost\n,Stationery,,\n0017,"),
        format!("{canonical}Total,,1202.5,\n"),
        format!("{canonical},Grand total:,1202.5,\n"),
        canonical.replace("0017", "'0017"),
        canonical.replace("0017", "=\"0017\""),
        "unit_cost,Bin,quantity,description,sku\n4.75,x,1200,Crème,A1\n1234.5,y,2.5,Tape,0017"
            .into(),
        build_csv(",", ["\"1,200\"", "$4.75", "+2.50", "\"US$ 1,234.50\""]),
        build_csv(",", ["1200.0", "4.75 USD", "25e-1", "1.2345E+03"]),
        build_csv(",", ["1.200", "\"4,75\"", "\"2,5\"", "\"1.234,5\""]),
        build_csv(";", ["1.200", "4,75", "2,500", "1.234,50"]),
        build_csv(";", ["1\u{a0}200", "4,75", "2,5", "1\u{202f}234,5"]),
        build_csv(";", ["1'200", "4.75", "2.5", "1’234.5"]),
    ];
    let utf_16 = format!("\u{feff}{}", canonical.replace(',', "\t"));
    let utf_16 = utf_16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = json!([
        {"sku": "A1", "description": "Crème", "quantity": "1200", "unit_cost": "4.75"},
        {"sku": "0017", "description": "Tape", "quantity": "2.5", "unit_cost": "1234.5"},
    ]);

    for file in files.map(String::into_bytes).into_iter().chain([utf_16]) {
        let file_text = String::from_utf8_lossy(&file).into_owned();
        let response = preview_file(&app, &draft, CSV, file);
        assert_eq!(response["content"]["lines"], expected, "{file_text}\n{}", response.text());
    }
}

#[test]
fn semicolon_csv_requires_unambiguous_decimal_separator() {
    let app = App::start();
    let draft = create_draft_in_currency(&app, "EUR", json!([]));
    let file = "\u{feff}sku;quantity;unit_cost\nA1;12;4,75\n";

    assert_eq!(import_file(&app, &draft, CSV, file).expect_status(200)["total"], "57.00");
    let with_separator = preview_file(&app, &draft, CSV, format!("{file}B2;1.200;3 €\n"));
    assert_fields(&get_lines(&with_separator)[1], json!({"quantity": "1200", "unit_cost": "3"}));
    let integers_only =
        preview_file(&app, &draft, CSV, "sku;quantity;unit_cost\nA1;12;4\nB2;1.200;3\n");
    assert_validation_error(&integers_only, "/rows/3/quantity", "ambiguous");
}

#[test]
fn negative_number_formats_are_parsed() {
    let app = App::start();
    let file = "sku,quantity,on_hand\nA,1,-3\nB,1,−3\nC,1,(3)\nD,1,3-";
    let lines = get_lines(&preview_file(&app, &app.create_draft(), CSV, file));
    let stock: Vec<_> = lines.as_array().unwrap().iter().map(|line| &line["on_hand"]).collect();
    assert_eq!(stock, ["-3"; 4]);
}

#[test]
fn third_party_headers_are_recognised() {
    let app = App::start();
    let draft = app.create_draft();
    let cases = [
        (
            "SKU,Barcode,Supplier SKU,Quantity,Cost,Tax\nA1,05,L-1,3,2,20",
            json!({"barcode": "05", "supplier_sku": "L-1", "unit_cost": "2"}),
            json!(["Tax"]),
        ),
        (
            "SKU,Qty Ordered,Cost (base),Total Cost (base)\nA1,3,2,6",
            json!({"unit_cost": "2"}),
            json!(["Total Cost (base)"]),
        ),
        (
            "Item Code (Items),Item Name (Items),Quantity (Items),Rate (Items)\nA1,Tape,3,2",
            json!({"description": "Tape", "unit_cost": "2"}),
            json!([]),
        ),
        (
            "Order Lines/Product/ID,Order Lines/Description,Order Lines/Quantity,Order Lines/Unit Price\nA1,Tape,3,2",
            json!({"description": "Tape", "unit_cost": "2"}),
            json!([]),
        ),
        (
            "SKU,BARCODE,TITLE,REPLENISHMENT,COST_PRICE,IN_STOCK,MOQ,PRICE\nA1,05,Tape,3,2,7,1,9",
            json!({"barcode": "05", "description": "Tape", "unit_cost": "2", "on_hand": "7", "min_quantity": "1"}),
            json!(["PRICE"]),
        ),
        (
            "Merchant SKU\tProduct Name\tPrice\tRecommended replenishment qty\nA1\tTape\t9.99\t3\nB2\tGlue\t1\t0",
            json!({"description": "Tape"}),
            json!(["Price"]),
        ),
        ("SKU,Qty,Price\nA1,3,2", json!({"unit_cost": "2"}), json!([])),
        ("SKU,Qty,Price,Cost\nA1,3,9,2", json!({"unit_cost": "2"}), json!(["Price"])),
    ];
    for (file, mut line, ignored) in cases {
        let response = preview_file(&app, &draft, CSV, file);
        line["sku"] = json!("A1");
        line["quantity"] = json!("3");
        assert_eq!((get_lines(&response), &response["ignored_columns"]), (json!([line]), &ignored));
    }
}

#[test]
fn ambiguous_or_invalid_csv_is_rejected_with_its_cause() {
    let app = App::start();
    let draft = create_draft_in_currency(&app, "USD", json!([{"sku": "0017", "quantity": 1}]));
    let cases: [(&[u8], _, _); 17] = [
        (b"sku,quantity,barcode\nA,1,5.01235E+12", "/rows/2/barcode", "lost digits"),
        (b"sku;quantity\n5,01235E+12;1", "/rows/2/sku", "lost digits"),
        (b"sku,quantity\n17,1", "/rows/2/sku", "`0017`"),
        (b"sku,quantity,unit_cost\nA,1,4,75", "/rows/2", "more cells"),
        (b"sku,quantity,unit_cost,unit\nA,1,4,75,", "/rows/2", "more cells"),
        (b"sku,quantity,description\nA,1,\"12 inch\nB,2,x\n", "/rows/2", "quote"),
        (b"sku,quantity,description\nA,1,\"12 inch\nB,2,\"x\"\n", "/rows/2", "quote"),
        (b"sku,quantity\nA,\nB,1", "/rows/2/quantity", "is empty"),
        (b"sku,quantity\n,4\nB,1", "/rows/2/sku", "is empty"),
        (b"sku,quantity\nA,\"1,2,3\"", "/rows/2/quantity", "decimal number"),
        (b"sku,quantity,cost\nA,1,\xe2\x82\xac4", "/rows/2/unit_cost", "no currency but USD"),
        (b"sku,quantity,lead time\nA,1,2.5", "/rows/2/lead_time_days", "whole number"),
        (b"sku,Qty,Quantity\nA,1,2", "/rows/1/quantity", "as column B (Qty) does"),
        (b"sku,quantity\nCr\xe8me,1", "", "line 2 is not text in UTF-8"),
        (b"A,1\nB,2", "", "header row"),
        (b"", "", "header row"),
        (b"sku,quantity\nA,0", "/lines", "not 0"),
    ];
    for (file, pointer, expected_detail) in cases {
        assert_validation_error(&import_file(&app, &draft, CSV, file), pointer, expected_detail);
    }
    assert_eq!(app.merchant.read_draft(&draft)["revision"], 1);
}

#[test]
fn errors_name_spreadsheet_row_and_column() {
    let app = App::start();
    let file = "Title\r\n\r\nSKU,Description,Qty,Cost\r\nA,\"two\r\nlines\",-1,2\r\n\r\n\r\n\
                B,,n/a,#REF!\r\nC,,1,0.1234567\r\nD,,0,anything\r\nE,,1,-2\r\n";

    let response = import_file(&app, &app.create_draft(), CSV, file);

    let rows = ["10/unit_cost", "4/quantity", "7/quantity", "7/unit_cost", "8/unit_cost"];
    assert_eq!(response.get_error_pointers(), rows.map(|pointer| format!("/rows/{pointer}")));
    assert_eq!(response["errors"][0]["detail"], "row 4, column C (Qty), must be above 0");
}

#[test]
fn misplaced_totals_and_ambiguous_prices_are_rejected() {
    let app = App::start();
    let mut content = crate::support::build_order(1);
    content["currency"] = "JOD".into();
    let draft = app.agent_a.create_draft(json!({"content": content}));
    let import_rows = |rows: &str| {
        import_file(&app, &draft, CSV, format!("sku,quantity,unit_cost,currency\n{rows}"))
    };

    assert_eq!(import_rows("A,3,2,\nSUM,4,9,\nB,1,1,").get_error_pointers(), ["/rows/3"]);
    assert_eq!(import_rows("A,3,2,JOD\nB,3,500,jpy").get_error_pointers(), ["/rows/3"]);
    assert_eq!(import_rows("A,3,\"2,750\",").get_error_pointers(), ["/rows/2/unit_cost"]);
    let with_totals = "A,3,2.750,JOD\nSubtotal,3,,\nB,4,1,\nSubtotal,4,,\nTotal (2 items),7,,";
    assert_eq!(import_rows(with_totals).expect_status(200)["total"], "12.250");
}
