//! Which fields exports include, and that importing an export changes nothing.

use std::{fs, io::Cursor, process::Command};

use calamine::{Data, Reader, Xlsx};
use serde_json::{Value, json};

use super::{CSV, XLSX, create_draft_in_currency, export_draft, import_file};
use crate::support::{App, Draft, get_string};

const EDGE_CASE_TEXTS: [&str; 34] = [
    "0017",
    "17",
    "12.500",
    "3E10",
    "5.01235E+12",
    "12345678901234567",
    "=2+3",
    "+1",
    "-3",
    "@A1",
    "\t=1",
    " =1",
    "'",
    "'=1",
    "''=1",
    "'0017",
    "'90s",
    "=\"x\"",
    " padded ",
    "padded",
    "a,b",
    "a;=1",
    " \"x\"",
    "12\" wheel",
    "two\nlines",
    "two\r\nlines",
    "Crème brûlée 馈 👨‍🔧",
    "Total",
    "sku",
    "TRUE",
    "_x0041_",
    "bell\u{7}",
    "<b>&amp;",
    "\u{feff}mark",
];

fn read_worksheet_rows(workbook: Vec<u8>) -> Vec<Vec<Data>> {
    let mut workbook = Xlsx::new(Cursor::new(workbook)).unwrap();
    assert!(workbook.worksheet_formula("Order").unwrap().is_empty());
    workbook.worksheet_range("Order").unwrap().rows().map(<[Data]>::to_vec).collect()
}

#[track_caller]
fn find_labelled_value(rows: &[Vec<Data>], label: &str) -> String {
    rows.iter().find(|row| row[0] == label).unwrap()[1].to_string()
}

fn create_full_draft(app: &App) -> Draft {
    app.agent_a.create_draft(json!({"content": {
        "supplier": "Müller & Söhne", "currency": "USD", "expected_on": "2027-02-01",
        "rationale": "secret plan", "supplier_note": "Ring first", "metadata": {"secret": 1},
        "lines": [
            {"sku": "0017", "description": "=2+3", "quantity": 48, "unit_cost": "50.2635",
             "barcode": "0012345678905", "supplier_sku": "LW-17", "on_hand": -3,
             "daily_sales": "2.5", "reason": "secret reason"},
            {"sku": "3E10", "description": "Crème; \"brûlée\"", "quantity": "12345678901.123456"},
        ],
    }}))
}

#[test]
fn export_then_import_preserves_content() {
    let app = App::start();
    let numbers = ["1.200", "2.125", "1200", "0.000001", "99999999999.999999", "12345678901.12345"];
    let other_texts = || EDGE_CASE_TEXTS.into_iter().chain(["", " "]).cycle();
    let build_line = |(index, (sku, other)): (usize, (&str, &str))| {
        let number = numbers[index % numbers.len()];
        json!({
            "sku": sku, "description": other, "unit": sku, "supplier_sku": other, "barcode": other,
            "quantity": number, "unit_cost": (index % 5 > 0).then_some(number), "pack_size": number,
            "on_hand": format!("-{number}"), "lead_time_days": index, "reason": format!("{other}{index}"),
        })
    };
    // Each SKU appears on three lines.
    let pairs = EDGE_CASE_TEXTS.repeat(3).into_iter().zip(other_texts());
    let edge_case_lines: Value = pairs.enumerate().map(build_line).collect();
    let ambiguous_lines = json!([{"sku": "A", "quantity": "1.125"}, {"sku": "A", "quantity": "1.125", "reason": "2"}]);

    for draft in [
        create_draft_in_currency(&app, "USD", edge_case_lines),
        create_draft_in_currency(&app, "JOD", ambiguous_lines),
        create_full_draft(&app),
    ] {
        let before = app.merchant.read_draft(&draft)["content"].clone();
        for (format, media_type) in [("csv", CSV), ("shopify", CSV), ("xlsx", XLSX)] {
            for internal in [false, true] {
                let file =
                    export_draft(&app, &draft, &format!("format={format}&internal={internal}"));
                let after = import_file(&app, &draft, media_type, file.bytes).expect_status(200);
                let diff = app.merchant.get(&draft.build_path("diff"));
                assert!(after["content"] == before, "{format}, {internal}: {}", diff.text());
            }
        }
    }
}

#[test]
fn csv_export_has_one_header_row_and_escapes_formulas() {
    let app = App::start();
    let draft = create_full_draft(&app);
    let number = get_string(&app.merchant.read_draft(&draft)["number"]);

    let file = export_draft(&app, &draft, "format=csv&internal=true");

    assert_eq!(
        file.text(),
        "\u{feff}sku,description,quantity,unit_cost,unit,supplier_sku,barcode,pack_size,min_quantity,\
         on_hand,on_order,daily_sales,lead_time_days,reason,rationale\r\n\
         0017,'=2+3,48,50.2635,,LW-17,0012345678905,,,-3,,2.5,,secret reason,secret plan\r\n\
         3E10,\"Crème; \"\"brûlée\"\"\",12345678901.123456,,,,,,,,,,,,\r\n"
    );
    assert_eq!(file.header("content-type"), Some("text/csv; charset=utf-8"));
    let disposition = format!("attachment; filename=\"{number}-internal.csv\"");
    assert_eq!(file.header("content-disposition"), Some(&*disposition));
    assert_eq!(
        export_draft(&app, &draft, "format=shopify").text(),
        "SKU,Barcode,Supplier SKU,Quantity,Cost,Tax\r\n\
         0017,0012345678905,LW-17,48,50.2635,\r\n3E10,,,12345678901.123456,,\r\n"
    );
    assert_eq!(
        app.merchant.get(&draft.build_path("export?format=pdf")).get_error_pointers(),
        ["/format"]
    );
}

#[test]
fn only_internal_export_includes_internal_fields() {
    let app = App::start();
    let draft = create_full_draft(&app);
    for (query, is_internal) in [("", false), ("&internal=true", true)] {
        let csv = export_draft(&app, &draft, &format!("format=csv{query}")).text();
        let xlsx = format!(
            "{:?}",
            read_worksheet_rows(export_draft(&app, &draft, &format!("format=xlsx{query}")).bytes)
        );
        for word in ["secret", "secret plan", "secret reason", "on_hand", "daily_sales"] {
            assert_eq!(
                (csv.contains(word), xlsx.contains(word)),
                (is_internal, is_internal),
                "{word}"
            );
        }
    }
}

#[test]
fn xlsx_export_stores_codes_as_text_and_shows_status() {
    let app = App::start();
    let draft = create_full_draft(&app);

    let sheet = read_worksheet_rows(export_draft(&app, &draft, "format=xlsx").bytes);

    assert_eq!(
        [find_labelled_value(&sheet, "Status"), find_labelled_value(&sheet, "Expected on")],
        ["DRAFT", "2027-02-01"]
    );
    let [.., first, second] = &sheet[..] else { panic!("{sheet:?}") };
    let build_text_cell = |value: &str| Data::String(value.into());
    assert_eq!(
        first[..4],
        [build_text_cell("0017"), build_text_cell("=2+3"), Data::Float(48.0), Data::Float(50.2635)]
    );
    assert_eq!(
        [&second[0], &second[2]],
        [&build_text_cell("3E10"), &build_text_cell("12345678901.123456")]
    );
    app.merchant.decide_draft(&draft, "approve").expect_status(200);
    assert_eq!(
        find_labelled_value(
            &read_worksheet_rows(export_draft(&app, &draft, "format=xlsx").bytes),
            "Status"
        ),
        "APPROVED"
    );
}

#[test]
fn totals_are_rounded_once_and_line_amounts_never() {
    let app = App::start();
    let cases = [
        ("USD", 3, 1, "0.335", 0.335, "1.01"),
        ("JPY", 1, 3, "411.5", 1234.5, "1235"),
        ("JOD", 1, 3, "0.9185", 2.7555, "2.756"),
    ];
    for (currency, count, quantity, cost, amount, total) in cases {
        let line = json!({"sku": "A", "quantity": quantity, "unit_cost": cost});
        let draft = create_draft_in_currency(&app, currency, vec![line; count].into());

        let sheet = read_worksheet_rows(export_draft(&app, &draft, "format=xlsx").bytes);

        assert_eq!(sheet.last().unwrap().last(), Some(&Data::Float(amount)));
        assert_eq!(find_labelled_value(&sheet, "Total"), total);
        assert_eq!(app.merchant.read_draft(&draft)["total"], total);
        assert_eq!(app.merchant.get("/v1/drafts?sort=-created_at").items()[0]["total"], total);
        assert_eq!(app.list_events(&draft)[0]["total"], total);
    }
}

#[test]
#[ignore = "needs LibreOffice"]
fn libreoffice_round_trip_preserves_content() {
    let app = App::start();
    let draft = create_full_draft(&app);
    let before = app.merchant.read_draft(&draft)["content"].clone();
    fs::write(
        app.store.path("order.xlsx"),
        export_draft(&app, &draft, "format=xlsx&internal=true").bytes,
    )
    .unwrap();
    let convert = |filter: &str, saved: &str| {
        let profile =
            format!("-env:UserInstallation=file://{}", app.store.path("profile").display());
        let arguments =
            [&profile, "--headless", "--convert-to", filter, "--outdir", "saved", "order.xlsx"];
        let output =
            Command::new("soffice").args(arguments).current_dir(app.store.path("")).output();
        assert!(output.unwrap().status.success());
        fs::read(app.store.path(saved)).unwrap()
    };

    let converted_csv = convert("csv:Text - txt - csv (StarCalc):44,34,76", "saved/order.csv");
    let saved = convert("xlsx", "saved/order.xlsx");

    let converted_csv = String::from_utf8(converted_csv).unwrap();
    for part in [
        "Supplier,Müller & Söhne,",
        "0017,=2+3,48,50.2635,,LW-17,0012345678905,,,-3,,2.5,,secret reason,2412.648",
        "3E10,\"Crème; \"\"brûlée\"\"\",12345678901.123456,",
    ] {
        assert!(converted_csv.contains(part), "{part} in {converted_csv}");
    }
    assert_eq!(import_file(&app, &draft, XLSX, saved).expect_status(200)["content"], before);
    assert_eq!(import_file(&app, &draft, CSV, converted_csv).expect_status(200)["content"], before);
}
