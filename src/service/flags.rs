//! Loads what flags depend on, for one draft or for many at once. `domain::flags` computes them.

use std::collections::{BTreeSet, HashMap};

use crate::{
    domain::{
        Content, Draft, DraftId, Result, RevisionNumber,
        flags::{self, Flag, FlagCode, MerchantEdit, SkuHistory},
    },
    store::{ReadTransaction, RevisionKey, SkuKey, StoreResult},
};

/// These bound a group: the drafts whose flags are computed, and so held in memory, together.
const GROUP_DRAFTS_MAX: usize = 128;
const GROUP_LINES_MAX: i64 = 5_000;

type SkuHistories<'a> = HashMap<SkuKey<'a>, SkuHistory>;

struct FlagInput<'a> {
    draft: &'a Draft,
    content: &'a Content,
    edit: Option<&'a MerchantEdit>,
}

/// A draft's flags with their details. `content` is its current content.
pub(super) fn compute_flags(
    transaction: &mut ReadTransaction<'_>,
    draft: &Draft,
    content: &Content,
) -> StoreResult<Vec<Flag>> {
    if !draft.status.is_undecided() {
        return Ok(Vec::new());
    }
    let mut edit = None;
    if let Some(edited) = find_overwritten_edit(draft) {
        let proposed = transaction.find_previous_agent_revisions(&[(&draft.id, edited)])?[0];
        let before = transaction.load_content(draft, proposed)?;
        edit = Some(MerchantEdit { before, after: transaction.load_content(draft, edited)? });
    }
    let input = FlagInput { draft, content, edit: edit.as_ref() };
    let mut histories = load_histories(transaction, [&input])?;
    let mut numbers = transaction.find_overlapping_numbers(draft)?;
    for (key, history) in &mut histories {
        history.overlapping_number = numbers.remove(key.sku);
        history.is_overlapping = history.overlapping_number.is_some();
    }
    Ok(evaluate_input(transaction, &input, &histories))
}

/// The flag codes of the first group of `drafts`, which has at least one draft.
pub(super) fn compute_next_codes(
    transaction: &mut ReadTransaction<'_>,
    drafts: &[Draft],
) -> StoreResult<Vec<Vec<FlagCode>>> {
    let group = take_group(drafts);
    let undecided: Vec<_> = group.iter().filter(|draft| draft.status.is_undecided()).collect();
    let loaded = load_small_drafts(transaction, &undecided)?;
    let inputs: HashMap<&DraftId, _> = loaded
        .iter()
        .map(|(draft, content, edit)| {
            (&draft.id, FlagInput { draft, content, edit: edit.as_ref() })
        })
        .collect();
    let mut histories = load_histories(transaction, inputs.values())?;
    // One overlap is enough for the code, and overlapping SKUs are the most expensive to look up.
    let overlaps = transaction.find_first_overlaps(&Vec::from_iter(inputs.keys().copied()))?;
    for (id, sku) in &overlaps {
        let build_key = SkuKey::for_draft(inputs[id].draft, inputs[id].content);
        histories.entry(build_key(sku)).or_default().is_overlapping = true;
    }

    let mut codes = Vec::with_capacity(group.len());
    for draft in group {
        let flags = match inputs.get(&draft.id) {
            Some(input) => evaluate_input(transaction, input, &histories),
            None if draft.status.is_undecided() => {
                let content = transaction.load_content(draft, draft.revision)?;
                compute_flags(transaction, draft, &content)?
            }
            None => Vec::new(),
        };
        let distinct_codes: BTreeSet<_> = flags.iter().map(|flag| flag.code).collect();
        codes.push(Vec::from_iter(distinct_codes));
    }
    Ok(codes)
}

fn take_group(drafts: &[Draft]) -> &[Draft] {
    let mut line_count = 0;
    let is_within_limit = |draft: &&Draft| {
        let is_first = line_count == 0;
        line_count += if draft.status.is_undecided() { draft.summary.line_count } else { 0 };
        is_first || line_count <= GROUP_LINES_MAX
    };
    &drafts[..drafts.iter().take(GROUP_DRAFTS_MAX).take_while(is_within_limit).count()]
}

fn evaluate_input<'a>(
    transaction: &ReadTransaction<'_>,
    input: &FlagInput<'a>,
    histories: &'a SkuHistories<'a>,
) -> Vec<Flag> {
    let build_key = SkuKey::for_draft(input.draft, input.content);
    let find_history = |sku| histories.get(&build_key(sku));
    flags::evaluate_flags(input.draft, input.content, find_history, input.edit, transaction.now())
}

/// Omits a draft that needs a large content. The caller reads that one separately.
fn load_small_drafts<'a>(
    transaction: &mut ReadTransaction<'_>,
    drafts: &[&'a Draft],
) -> StoreResult<Vec<(&'a Draft, Content, Option<MerchantEdit>)>> {
    let current_keys: Vec<_> = drafts.iter().map(|draft| (&draft.id, draft.revision)).collect();
    let edited_keys: Vec<_> = drafts
        .iter()
        .filter_map(|draft| Some((&draft.id, find_overwritten_edit(draft)?)))
        .collect();
    let proposed_numbers = transaction.find_previous_agent_revisions(&edited_keys)?;
    let proposed_keys: Vec<_> =
        edited_keys.iter().map(|(id, _)| *id).zip(proposed_numbers).collect();
    let mut load_contents = |keys: &[RevisionKey<'_>]| -> StoreResult<_> {
        let parse = |json: Option<String>| json.as_deref().map(Content::from_stored).transpose();
        let contents: Result<Vec<_>> =
            transaction.load_small_contents(keys)?.into_iter().map(parse).collect();
        Ok(contents?.into_iter())
    };
    let mut edits = load_contents(&proposed_keys)?.zip(load_contents(&edited_keys)?);

    let mut loaded = Vec::with_capacity(drafts.len());
    for (&draft, content) in drafts.iter().zip(load_contents(&current_keys)?) {
        let edit = match find_overwritten_edit(draft).and_then(|_| edits.next()) {
            Some((Some(before), Some(after))) => Some(MerchantEdit { before, after }),
            Some(_) => continue,
            None => None,
        };
        loaded.extend(content.map(|content| (draft, content, edit)));
    }
    Ok(loaded)
}

/// The revision of a merchant's last edit, if an agent has saved since.
fn find_overwritten_edit(draft: &Draft) -> Option<RevisionNumber> {
    draft.edited_revision.filter(|edited| *edited < draft.revision)
}

/// Loads what was last approved of each SKU. The caller adds the overlaps.
fn load_histories<'a>(
    transaction: &mut ReadTransaction<'_>,
    inputs: impl IntoIterator<Item = &'a FlagInput<'a>>,
) -> StoreResult<SkuHistories<'a>> {
    let mut keys = Vec::new();
    for FlagInput { draft, content, .. } in inputs {
        let skus = content.lines.iter().map(|line| line.sku.as_str());
        keys.extend(skus.map(SkuKey::for_draft(draft, content)));
    }
    // In index order, so that adjacent lookups read the same page.
    keys.sort_unstable();
    keys.dedup();
    let build_history = |last_approved| SkuHistory { last_approved, ..SkuHistory::default() };
    let histories = transaction.find_last_approved(&keys)?.into_iter().map(build_history);
    Ok(keys.into_iter().zip(histories).collect())
}
