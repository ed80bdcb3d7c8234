//! A merchant's unsaved edits to a draft's lines, and their rebase onto a newer revision.

use std::collections::BTreeMap;

use crate::{
    domain::{Code, Content, Line, Number, Result, pair_lines},
    http::pages::request::form::Form,
};

pub struct LineEdits {
    /// The revision that the form was rendered from.
    pub base: Content,
    pub by_index: BTreeMap<usize, LineEdit>,
}

/// The unvalidated text of each field that differs from the base revision.
#[derive(Clone, Default)]
pub struct LineEdit {
    pub quantity: Option<String>,
    pub cost: Option<String>,
}

#[derive(Default)]
pub struct RebasedEdits {
    pub by_index: BTreeMap<usize, LineEdit>,
    /// The edits whose line no longer exists, each with its SKU.
    pub orphaned: Vec<(String, LineEdit)>,
}

impl LineEdits {
    pub fn from_form(form: &Form, base: Content) -> Self {
        let read_edit = |(index, line): (usize, &Line)| {
            let read_changed_field = |name: &str, base_value: Option<Number>| {
                let text = form.fields.get(&format!("{name}.{index}"))?;
                (parse_number(text) != Ok(base_value)).then(|| text.clone())
            };
            let quantity = read_changed_field("quantity", Some(line.quantity));
            let cost = read_changed_field("cost", line.unit_cost);
            (quantity.is_some() || cost.is_some()).then_some((index, LineEdit { quantity, cost }))
        };
        Self { by_index: base.lines.iter().enumerate().filter_map(read_edit).collect(), base }
    }

    pub fn apply_to_base(&self) -> Result<Content> {
        let to_error =
            |_| Code::InvalidRequest.with_detail("Nothing was saved. Correct the marked fields.");
        let mut content = self.base.clone();
        for (index, edit) in &self.by_index {
            if let Some(text) = &edit.quantity {
                content.lines[*index].quantity = parse_quantity(text).map_err(to_error)?;
            }
            if let Some(text) = &edit.cost {
                content.lines[*index].unit_cost = parse_number(text).map_err(to_error)?;
            }
        }
        content.lines.retain(|line| line.quantity > Number::ZERO);
        if content.lines.is_empty() {
            let detail = "Nothing was saved: no line would be left. Decline the order instead.";
            return Err(Code::InvalidRequest.with_detail(detail));
        }
        Ok(content)
    }

    /// Moves each edit to the index of the matching line in `lines`.
    pub fn rebase_onto(self, lines: &[Line]) -> RebasedEdits {
        let Self { base, by_index: mut edits } = self;
        let pairs = pair_lines(&base.lines, lines).into_iter().enumerate();
        let moved =
            pairs.filter_map(|(index, old_index)| Some((index, edits.remove(&old_index?)?)));
        let by_index = moved.collect();
        let orphaned = edits.into_iter().map(|(index, edit)| (base.lines[index].sku.clone(), edit));
        RebasedEdits { by_index, orphaned: orphaned.collect() }
    }
}

impl LineEdit {
    pub fn find_quantity_error(&self) -> Option<String> {
        parse_quantity(self.quantity.as_ref()?).err().map(|error| format!("The quantity {error}."))
    }

    pub fn find_cost_error(&self) -> Option<String> {
        parse_number(self.cost.as_ref()?).err().map(|error| format!("The cost {error}."))
    }
}

fn parse_quantity(text: &str) -> Result<Number, String> {
    parse_number(text)?.ok_or_else(|| "is missing; type 0 to remove the line".to_owned())
}

/// Returns `None` if `text` is blank.
fn parse_number(text: &str) -> Result<Option<Number>, String> {
    let text = text.trim();
    if text.is_empty() {
        return Ok(None);
    }
    // Some phone keyboards have only a decimal comma, but the value of 1,200 depends on the locale.
    if text.split_once(',').is_some_and(|(integer, rest)| rest.len() == 3 && integer != "0") {
        return Err("could be read in two ways: type thousands as 1200, or decimals as 1.2".into());
    }
    match text.replace(',', ".").parse::<Number>() {
        Ok(number) if number < Number::ZERO => Err("must be 0 or more".to_owned()),
        result => result.map(Some).map_err(|error| error.to_string()),
    }
}
