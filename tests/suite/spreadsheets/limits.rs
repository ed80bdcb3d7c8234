//! Limits on the time and memory that a small file can consume.

use std::io::{Cursor, Write};

use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use super::{
    CSV, XLSX, assert_validation_error, export_draft, get_lines, import_file, preview_file,
};
use crate::support::{App, get_string};

pub const HEADER_ROW: &str = "<row><c t='str'><v>sku</v></c><c t='str'><v>quantity</v></c>\
                              <c t='str'><v>unit_cost</v></c></row>";
const ORDER_ROW: &str = "<row><c t='str'><v>A1</v></c><c><v>1</v></c></row>";

pub fn build_workbook_from_rows(rows: &str) -> Vec<u8> {
    build_workbook(rows, &[])
}

fn build_workbook(rows: &str, extra_parts: &[(&str, &str)]) -> Vec<u8> {
    let build_relationship = |kind: &str, target: &str| {
        let kind =
            format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(
            "<Relationships><Relationship Id='r1' Type='{kind}' Target='{target}'/></Relationships>"
        )
    };
    let parts = [
        ("_rels/.rels", &*build_relationship("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", &build_relationship("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/workbook.xml",
            "<workbook><sheets><sheet name='Order' r:id='r1'/></sheets></workbook>",
        ),
        (
            "xl/worksheets/sheet1.xml",
            &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ),
    ];
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts.iter().chain(extra_parts) {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive.start_file(name, options).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Sets the uncompressed size that the ZIP central directory declares for the last entry.
fn set_declared_size(mut file: Vec<u8>, bytes: u32) -> Vec<u8> {
    let entry = file.windows(4).rposition(|signature| signature == b"PK\x01\x02").unwrap();
    file[entry + 24..entry + 28].copy_from_slice(&bytes.to_le_bytes());
    file
}

#[test]
fn oversized_workbook_is_rejected() {
    let app = App::start();
    let draft = app.create_draft();
    let order = [HEADER_ROW, ORDER_ROW].concat();
    let far_cell = "<row r='1048576'><c r='XFD1048576'><v>1</v></c></row>";
    let build_shared_strings = |items: &str| format!("<sst uniqueCount='4000000000'>{items}</sst>");
    let build_with_strings = |rows: &str, items: &str| {
        build_workbook(rows, &[("xl/sharedStrings.xml", &build_shared_strings(items))])
    };
    let long_text = format!("<si><t>{}</t></si>", "x".repeat(1 << 20));
    let rows_reusing_text = order.clone() + &"<row><c t='s'><v>0</v></c></row>".repeat(5_000);
    let long_format =
        format!("<styleSheet><numFmts><numFmt formatCode='{}'/>", "0".repeat(1 << 20));
    let cases = [
        (
            set_declared_size(build_workbook_from_rows(&order), 4_000_000_000),
            "unpacks to over 64 MiB",
        ),
        (build_workbook_from_rows(far_cell), "beyond row 100000"),
        (build_workbook_from_rows(&(order.clone() + far_cell)), "beyond row 100000"),
        (build_with_strings(&order, &"<si/>".repeat(1_000_001)), "`si` elements"),
        (build_with_strings(&rows_reusing_text, &long_text), "too much text"),
        (build_workbook(&order, &[("xl/styles.xml", &long_format)]), "`numFmt` elements"),
    ];
    for (file, expected_detail) in cases {
        let problem = import_file(&app, &draft, XLSX, file).expect_error(413, "too_large");
        assert!(get_string(&problem["detail"]).contains(expected_detail), "{problem}");
    }
    let understated = set_declared_size(build_workbook_from_rows(&order), 10);
    assert_validation_error(
        &import_file(&app, &draft, XLSX, understated),
        "",
        "not a readable xlsx",
    );
    // A declared `uniqueCount` does not cause an allocation.
    assert_eq!(
        import_file(&app, &draft, XLSX, build_with_strings(&order, "")).expect_status(200)["revision"],
        2
    );
}

#[test]
fn import_and_export_are_limited_to_10000_lines() {
    let app = App::start();
    let draft = app.create_draft();
    let rows: String = (0..10_000).map(|index| format!("S{index},2,0.5\nZ{index},0,1\n")).collect();
    let file = format!("sku,quantity,unit_cost\n{rows}");

    let saved = import_file(&app, &draft, CSV, file.clone());

    assert_eq!(saved.expect_status(200)["total"], "10000.00");
    let exported = export_draft(&app, &draft, "format=xlsx").bytes;
    assert_eq!(get_lines(&preview_file(&app, &draft, XLSX, exported)), get_lines(&saved));
    assert_validation_error(&import_file(&app, &draft, CSV, file + "T,1,1"), "/lines", "not 10001");
    let too_many_rows = format!("sku,quantity\n{}", "A,0\n".repeat(50_001));
    assert_validation_error(
        &import_file(&app, &draft, CSV, too_many_rows),
        "",
        "at most 50000 rows",
    );
}
