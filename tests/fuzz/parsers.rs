//! Fuzz targets that call a parser directly. No parser may panic or return an internal error, and
//! every accepted value must satisfy its invariants.

use std::{
    io::{Cursor, Write},
    sync::LazyLock,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use draftfence::{
    domain::{Code, Content, Generation, Number, Result, ValidatedContent},
    input,
    spreadsheets::{self, FileKind},
    tokens::{Authorities, ExternalAlgorithm, ExternalAuthority},
};
use jsonwebtoken::{Algorithm, EncodingKey, crypto};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

pub const ORDER_JSON: &str = r#"{"supplier": "Litware", "currency": "USD", "lines": [
    {"sku": "0017", "quantity": "1.5", "unit_cost": "2.125"}, {"sku": "B", "quantity": 1200}]}"#;

pub fn fuzz_number(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(number) = text.parse::<Number>() {
        assert_eq!(number.to_string().parse(), Ok(number));
        let parse_float = |text: &str| text.parse::<f64>().unwrap();
        assert_eq!(parse_float(&number.to_string()), parse_float(&text));
    }
}

pub fn fuzz_json(input: &[u8]) {
    if let Some(checked) = assert_no_internal_error(input::from_json::<ValidatedContent>(input)) {
        let reparsed =
            input::validate_content(&Content::from_stored(&checked.json).unwrap()).unwrap();
        assert_eq!((reparsed.json, reparsed.summary), (checked.json, checked.summary));
    }
}

pub fn fuzz_csv(input: &[u8]) {
    import_file(FileKind::detect(input), input);
}

/// Splits `input` at NUL bytes into the XML of a worksheet, the shared strings and the styles, and
/// imports them as a zip archive. Random bytes would never pass the archive's checksums.
pub fn fuzz_xlsx(input: &[u8]) {
    let build_relationships_xml = |kind: &str, target: &str| {
        let type_url =
            format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(
            r#"<Relationships><Relationship Id="r1" Type="{type_url}" Target="{target}"/></Relationships>"#
        )
    };
    let root_relationships = build_relationships_xml("officeDocument", "xl/workbook.xml");
    let workbook_relationships = build_relationships_xml("worksheet", "worksheets/sheet1.xml");
    let workbook =
        r#"<workbook><sheets><sheet name="S" sheetId="1" r:id="r1"/></sheets></workbook>"#;
    let fixed_parts = [
        ("_rels/.rels", root_relationships.as_bytes()),
        ("xl/_rels/workbook.xml.rels", workbook_relationships.as_bytes()),
        ("xl/workbook.xml", workbook.as_bytes()),
    ];
    let fuzzed_paths = ["xl/worksheets/sheet1.xml", "xl/sharedStrings.xml", "xl/styles.xml"];
    let fuzzed_parts = fuzzed_paths.into_iter().zip(input.split(|byte| *byte == 0));
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let file_options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (path, xml) in fixed_parts.into_iter().chain(fuzzed_parts) {
        archive.start_file(path, file_options).unwrap();
        archive.write_all(xml).unwrap();
    }
    import_file(FileKind::Xlsx, archive.finish().unwrap().get_ref());
}

fn import_file(kind: FileKind, bytes: &[u8]) {
    static BASE_CONTENT: LazyLock<Content> =
        LazyLock::new(|| input::from_json(ORDER_JSON.as_bytes()).unwrap());
    assert_no_internal_error(spreadsheets::import(&BASE_CONTENT, kind, bytes));
}

/// Verifies `input` as a complete token, and then as the claims of a token with a valid signature.
pub fn fuzz_token(input: &[u8]) {
    const SECRET: &[u8] = b"a secret that only the fuzzer uses";
    static AUTHORITIES: LazyLock<Authorities> = LazyLock::new(|| {
        let authority = ExternalAuthority::new("scheduler", ExternalAlgorithm::HS256, SECRET, None);
        Authorities::new(vec![authority.unwrap()])
    });
    assert!(AUTHORITIES.verify(Some(&String::from_utf8_lossy(input))).is_err());

    let header = URL_SAFE_NO_PAD.encode(br#"{"alg":"HS256"}"#);
    let claims = URL_SAFE_NO_PAD.encode(input);
    let message = format!("{header}.{claims}");
    let signing_key = EncodingKey::from_secret(SECRET).unwrap();
    let signature = crypto::sign(message.as_bytes(), &signing_key, Algorithm::HS256).unwrap();
    if let Ok(grant) = AUTHORITIES.verify(Some(&format!("{message}.{signature}"))) {
        assert_eq!(grant.issuer(), "scheduler");
        assert!((Generation::FIRST..=Generation::MAX).contains(&grant.generation()));
    }
}

/// Returns the `Ok` value of `result`, if any. Panics if the error is `Code::Internal`.
fn assert_no_internal_error<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_ne!(error.code, Code::Internal)).ok()
}
