//! A draft's lines as a filtered, paginated table.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    FormatForDisplay, RebasedEdits, compute_line_amount, line_edits::LineEdit, pad_unit_cost,
};
use crate::{
    domain::{Amount, Content, Diff, Line, Number, flags::Flag},
    http::pages::request::form::{Form, build_url},
};

const LINES_PER_PAGE: usize = 200;

pub struct LineFilter {
    pub search: String,
    /// The `only` parameter: `flagged`, or empty for all lines.
    pub only: &'static str,
    /// 1-based.
    pub page: usize,
}

pub struct LineTable<'a> {
    pub rows: Vec<LineRow<'a>>,
    /// The flags that apply to no single line.
    pub order_flags: Vec<&'a Flag>,
    pub filter: LineFilter,
    pub match_count: usize,
    pub flagged_count: usize,
    pub page_count: usize,
}

pub struct LineRow<'a> {
    pub index: usize,
    pub line: &'a Line,
    /// Empty if the cost is unknown.
    pub cost: String,
    pub amount: Option<Amount>,
    pub flags: Vec<&'a Flag>,
    pub edit: LineEdit,
    /// Each is the value when a merchant last edited or returned the draft, if it was different.
    pub previous_quantity: Option<Number>,
    pub previous_cost: Option<String>,
    pub is_added: bool,
}

impl LineFilter {
    pub fn from_form(form: &Form) -> Self {
        let only = if form.get("only") == "flagged" { "flagged" } else { "" };
        Self { search: form.get("q").trim().to_owned(), only, page: form.parse_page_number() }
    }

    pub fn build_url(&self, draft_id: &str, page: usize, action: &str) -> String {
        let page = if page > 1 { &page.to_string() } else { "" };
        let query = [("q", &*self.search), ("only", self.only), ("page", page), ("done", action)];
        build_url(&format!("/drafts/{draft_id}"), &query)
    }
}

impl<'a> LineTable<'a> {
    /// The rows include every line in `edits`, even if it is not on the page that `filter` selects.
    pub fn new(
        content: &'a Content,
        flags: &'a [Flag],
        diff: Option<&'a Diff>,
        edits: &RebasedEdits,
        mut filter: LineFilter,
    ) -> Self {
        let mut flags_by_line: HashMap<usize, Vec<&Flag>> = HashMap::new();
        for (index, flag) in flags.iter().filter_map(|flag| Some((flag.line?, flag))) {
            flags_by_line.entry(index).or_default().push(flag);
        }
        let flagged_count = flags_by_line.len();
        let search = filter.search.to_lowercase();
        let is_match = |index: &usize| {
            (filter.only.is_empty() || flags_by_line.contains_key(index))
                && (search.is_empty() || contains_text(&content.lines[*index], &search))
        };
        let matches: Vec<usize> = (0..content.lines.len()).filter(is_match).collect();
        let page_count = matches.len().div_ceil(LINES_PER_PAGE).max(1);
        filter.page = filter.page.clamp(1, page_count);
        let on_page = matches.iter().skip((filter.page - 1) * LINES_PER_PAGE).take(LINES_PER_PAGE);
        let indexes: BTreeSet<usize> = on_page.chain(edits.by_index.keys()).copied().collect();

        let added: HashSet<&Line> = diff.iter().flat_map(|diff| &diff.added).collect();
        let changes = diff.iter().flat_map(|diff| &diff.changed);
        let old_lines: HashMap<_, _> = changes.map(|change| (change.line, &change.from)).collect();
        let format_cost = |line| pad_unit_cost(line, content.currency).map(|cost| cost.to_string());
        let build_row = |index: usize| {
            let line = &content.lines[index];
            let old_line = old_lines.get(&index).copied().unwrap_or(line);
            LineRow {
                index,
                line,
                cost: format_cost(line).unwrap_or_default(),
                amount: compute_line_amount(line, content.currency),
                flags: flags_by_line.remove(&index).unwrap_or_default(),
                edit: edits.by_index.get(&index).cloned().unwrap_or_default(),
                previous_quantity: (old_line.quantity != line.quantity)
                    .then_some(old_line.quantity),
                previous_cost: (old_line.unit_cost != line.unit_cost)
                    .then(|| format_cost(old_line).unwrap_or_else(|| "unknown".to_owned())),
                is_added: added.contains(line),
            }
        };
        let rows = indexes.into_iter().map(build_row).collect();
        let order_flags = flags.iter().filter(|flag| flag.line.is_none()).collect();
        Self { rows, order_flags, filter, match_count: matches.len(), flagged_count, page_count }
    }

    pub fn has_stock_figures(&self) -> bool {
        self.rows.iter().any(|row| row.line.on_hand.is_some() || row.line.daily_sales.is_some())
    }
}

fn contains_text(line: &Line, lowercase_text: &str) -> bool {
    let optional = [&line.description, &line.supplier_sku, &line.barcode].into_iter().flatten();
    optional.chain([&line.sku]).any(|field| field.to_lowercase().contains(lowercase_text))
}

impl LineRow<'_> {
    pub fn get_nonzero_on_order(&self) -> Option<Number> {
        self.line.on_order.filter(|on_order| *on_order != Number::ZERO)
    }

    /// Joins the unit and the pack size, omitting any that is unknown.
    pub fn format_packaging(&self) -> Option<String> {
        let pack = self.line.pack_size.map(|size| format!("packs of {}", size.display()));
        self.line
            .unit
            .clone()
            .into_iter()
            .chain(pack)
            .reduce(|unit, pack| format!("{unit}, {pack}"))
    }

    /// Whole days of sales that the stock on hand and on order covers, without and with this line.
    pub fn compute_days_of_cover(&self) -> Option<(i64, i64)> {
        let daily_sales = self.line.daily_sales?.millionths();
        let on_order = self.line.on_order.unwrap_or_default().millionths();
        let stock = self.line.on_hand?.millionths() + on_order;
        let to_days = |stock: i64| stock.max(0) / daily_sales;
        (daily_sales > 0)
            .then(|| (to_days(stock), to_days(stock + self.line.quantity.millionths())))
    }

    pub fn has_stockout_before_delivery(&self) -> bool {
        let days = self.compute_days_of_cover().zip(self.line.lead_time_days);
        days.is_some_and(|((days_of_cover, _), lead_time)| days_of_cover < lead_time)
    }
}
