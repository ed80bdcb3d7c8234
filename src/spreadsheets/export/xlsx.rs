//! Writes an order as xlsx: one sheet, with the order's fields above its lines, and no formulas.

use rust_xlsxwriter::{Format, FormatAlign, FormatBorder, Workbook, Worksheet, XlsxError};

use crate::{
    domain::{Amount, Content, Draft, Status},
    spreadsheets::field::{Field, Value},
};

/// A spreadsheet's numeric precision, in significant digits.
const DIGITS_MAX: usize = 15;
/// Half of a cell's capacity, since Excel counts some characters as two.
const CELL_CHARACTERS_MAX: usize = 16_000;

type Result<T = ()> = std::result::Result<T, XlsxError>;

struct SheetWriter<'a> {
    cells: &'a mut Worksheet,
    row: u32,
    /// Also makes a spreadsheet treat later input in the cell as text.
    text_format: Format,
    money_format: Format,
}

pub fn write_order(draft: &Draft, content: &Content, is_internal: bool) -> Result<Vec<u8>> {
    let fields = Field::list_exported(is_internal);
    let mut workbook = Workbook::new();
    let zero = Amount { minor_units: 0, places: content.currency.places() };
    let money = if zero.places == 0 { "General".to_owned() } else { format!("{zero}##########") };
    let mut sheet = SheetWriter {
        cells: workbook.add_worksheet().set_name("Order")?,
        row: 0,
        text_format: Format::new().set_num_format("@"),
        money_format: Format::new().set_num_format(money),
    };
    sheet.write_summary(draft, content, is_internal)?;
    sheet.row += 1;
    sheet.write_header(&fields)?;
    sheet.write_lines(content, &fields)?;
    workbook.save_to_buffer()
}

impl SheetWriter<'_> {
    fn write_summary(&mut self, draft: &Draft, content: &Content, is_internal: bool) -> Result {
        let status = match draft.status {
            Status::Open | Status::Submitted => "DRAFT".to_owned(),
            status => status.to_string().to_uppercase(),
        };
        let unpriced_count = draft.summary.unpriced_lines;
        let order_fields = [
            ("Purchase order", Some(draft.number.clone())),
            ("Status", Some(status)),
            ("From", Some(draft.merchant.clone())),
            ("Supplier", Some(content.supplier.clone())),
            ("Destination", content.destination.clone()),
            ("Order by", content.order_by.map(|date| date.to_string())),
            ("Expected on", content.expected_on.map(|date| date.to_string())),
            ("Note", content.supplier_note.clone()),
            ("Rationale", content.rationale.clone().filter(|_| is_internal)),
            ("Currency", Some(content.currency.to_string())),
            ("Total", Some(draft.summary.total.to_string())),
            ("Lines with no cost", (unpriced_count > 0).then(|| unpriced_count.to_string())),
        ];
        let bold = Format::new().set_bold();
        for (label, text) in order_fields {
            let characters: Vec<char> = text.unwrap_or_default().chars().collect();
            for part in characters.chunks(CELL_CHARACTERS_MAX) {
                self.cells.write_string_with_format(self.row, 0, label, &bold)?;
                self.cells.write_string(self.row, 1, String::from_iter(part))?;
                self.row += 1;
            }
        }
        Ok(())
    }

    fn write_header(&mut self, fields: &[Field]) -> Result {
        let left = Format::new().set_bold().set_border_bottom(FormatBorder::Thin);
        let right = left.clone().set_align(FormatAlign::Right);
        let columns = fields.iter().map(|field| (field.name(), field.is_text()));
        for (column, (name, is_text)) in (0..).zip(columns.chain([("amount", false)])) {
            let format = if is_text { &left } else { &right };
            self.cells.write_string_with_format(self.row, column, name, format)?;
            let is_wide = matches!(name, "description" | "reason");
            self.cells.set_column_width(column, if is_wide { 40 } else { 17 })?;
            if is_text {
                self.cells.set_column_format(column, &self.text_format)?;
            }
        }
        self.cells.set_repeat_rows(self.row, self.row)?;
        self.cells.set_landscape().set_print_fit_to_pages(1, 0);
        Ok(())
    }

    fn write_lines(&mut self, content: &Content, fields: &[Field]) -> Result {
        for line in &content.lines {
            self.row += 1;
            let mut column = 0;
            for field in fields {
                match field.get(line) {
                    Some(Value::Text(text)) => self.write_text(column, text)?,
                    Some(Value::Number(number)) => {
                        self.write_number(column, &number.to_string(), *field == Field::UnitCost)?;
                    }
                    None => {}
                }
                column += 1;
            }
            if let Some(cost) = line.unit_cost {
                let amount = Amount::for_line(line.quantity, cost, content.currency);
                self.write_number(column, &amount.to_string(), true)?;
            }
        }
        Ok(())
    }

    fn write_text(&mut self, column: u16, text: &str) -> Result {
        self.cells.write_string_with_format(self.row, column, text, &self.text_format).map(drop)
    }

    /// A number that a spreadsheet would round is written as text.
    fn write_number(&mut self, column: u16, decimal: &str, is_money: bool) -> Result {
        let digits = decimal.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit);
        match decimal.parse::<f64>().ok().filter(|_| digits.count() <= DIGITS_MAX) {
            Some(number) if is_money => {
                self.cells.write_with_format(self.row, column, number, &self.money_format).map(drop)
            }
            Some(number) => self.cells.write_number(self.row, column, number).map(drop),
            None => self.write_text(column, decimal),
        }
    }
}
