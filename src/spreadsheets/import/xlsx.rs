//! Streams xlsx cells, so that memory use does not depend on a cell's row and column.

use std::{collections::HashSet, io::Cursor};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Style, Xlsx};

use super::{
    package::{Package, UNPACKED_BYTES_MAX, reject_format, reject_size},
    table::{self, COLUMNS_MAX, Cell, Table},
};
use crate::domain::{Currency, Error, Result};

const ROW_NUMBER_MAX: usize = 2 * table::ROWS_MAX;
/// Many sheets may reference the same part, and each is read.
const READ_BYTES_MAX: u64 = 8 * UNPACKED_BYTES_MAX;

struct Workbook<'a> {
    file: Xlsx<Cursor<&'a [u8]>>,
    has_formulas: bool,
    /// Many cells may reference the same long text, and each is copied.
    text_bytes_left: u64,
}

/// Reads the one visible sheet that has a header.
pub fn read_table(bytes: &[u8], currency: Currency) -> Result<Table> {
    let Package { largest_part_bytes, has_formulas, .. } = Package::measure(bytes)?;
    let file = Xlsx::new(Cursor::new(bytes)).map_err(reject_format)?;
    let sheets = file.sheets_metadata().iter();
    let names: Vec<_> = sheets
        .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect();
    if names.len() as u64 * largest_part_bytes > READ_BYTES_MAX {
        return Err(reject_size("has too many sheets for its size"));
    }
    let mut workbook = Workbook { file, has_formulas, text_bytes_left: UNPACKED_BYTES_MAX };
    let mut selected: Option<(&String, Table)> = None;
    for name in &names {
        let table = workbook.read_sheet(name, currency)?;
        match &selected {
            Some((first, other)) if !other.rows.is_empty() && !table.rows.is_empty() => {
                let cause = format!("has orders on both the sheets `{first}` and `{name}`");
                return Err(Error::invalid("", format!("{cause}; hide or remove one")));
            }
            Some(_) if table.rows.is_empty() => {}
            _ if table.has_header() => selected = Some((name, table)),
            _ => {}
        }
    }
    selected.map(|(_, table)| table).ok_or_else(table::build_no_header_error)
}

impl Workbook<'_> {
    fn read_sheet(&mut self, name: &str, currency: Currency) -> Result<Table> {
        let uncalculated = self.find_uncalculated_cells(name)?;
        let mut reader = self.file.worksheet_cells_reader(name).map_err(reject_format)?;
        let mut table = Table::default();
        let mut current_row = 0;
        let mut cells = Vec::new();
        while let Some((source, style)) = reader.next_cell_with_style_id().map_err(reject_format)? {
            let position = source.get_position();
            let cell = match source.get_value() {
                DataRef::Empty if uncalculated.contains(&position) => Cell::Invalid(
                    "is a formula with no result; open the file in a spreadsheet and save it",
                ),
                value => convert_cell(value, reader.styles().get(style)),
            };
            if let Cell::Text(text) = &cell {
                let left = self.text_bytes_left.checked_sub(text.len() as u64);
                self.text_bytes_left = left.ok_or_else(|| reject_size("has too much text"))?;
            }
            if cell.is_blank() {
                continue;
            }
            let row = position.0 as usize + 1;
            let column = position.1 as usize;
            if row > ROW_NUMBER_MAX || column >= COLUMNS_MAX {
                let limits = format!("row {ROW_NUMBER_MAX} or column {COLUMNS_MAX}");
                return Err(reject_size(&format!("has a value beyond {limits}, in row {row}")));
            }
            if row < current_row {
                return Err(reject_format("its rows are out of order"));
            }
            if row > current_row {
                table.push(current_row, &mut cells, currency)?;
                cells.clear();
                current_row = row;
                if table.has_exceeded_header_search() {
                    break;
                }
            }
            cells.resize(cells.len().max(column + 1), Cell::Empty);
            cells[column] = cell;
        }
        table.push(current_row, &mut cells, currency)?;
        Ok(table)
    }

    /// Programs that write formulas omit their results. Such a cell must not be read as empty.
    fn find_uncalculated_cells(&mut self, name: &str) -> Result<HashSet<(u32, u32)>> {
        let mut positions = HashSet::new();
        if self.has_formulas {
            let mut reader = self.file.worksheet_cells_reader(name).map_err(reject_format)?;
            while let Some(cell) =
                reader.next_cell_with_formula_metadata().map_err(reject_format)?
            {
                if cell.formula.is_some() && cell.value == DataRef::Empty {
                    positions.insert(cell.pos);
                }
            }
        }
        Ok(positions)
    }
}

fn convert_cell<'a>(value: &DataRef<'a>, style: Option<&Style>) -> Cell<'a> {
    // The format `0000` shows 17 as 0017.
    let format = style.and_then(|style| style.number_format.as_ref());
    let format = format.map_or("", |format| &format.format_code);
    let digits = if format.bytes().all(|byte| byte == b'0') { format.len() } else { 0 };
    match value {
        DataRef::Empty => Cell::Empty,
        DataRef::SharedString(text) => Cell::Text((*text).into()),
        DataRef::String(text) => Cell::Text(text.clone().into()),
        DataRef::Bool(is_true) => Cell::Text(if *is_true { "TRUE" } else { "FALSE" }.into()),
        DataRef::Float(number) => Cell::Number(*number, digits),
        DataRef::Int(number) => Cell::Text(number.to_string().into()),
        DataRef::DateTime(_) | DataRef::DateTimeIso(_) | DataRef::DurationIso(_) => {
            Cell::Invalid("has become a date; format the column as text and type it again")
        }
        DataRef::Error(_) => Cell::Invalid("shows a formula's error, not a value"),
    }
}
