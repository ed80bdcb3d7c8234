//! Reversible escaping that prevents CSV formula injection.

use std::borrow::Cow;

/// Prefixes an apostrophe if `text` is a formula, or if [`unescape_formula`] would change it.
pub fn escape_formula(text: &str) -> Cow<'_, str> {
    let needs_escape = is_formula(text) || unescape_formula(text) != text;
    if needs_escape { format!("'{text}").into() } else { text.into() }
}

/// Also unescapes `'0017` and `="0017"`, with which other programs protect leading zeros.
pub fn unescape_formula(text: &str) -> &str {
    let is_escaped = |rest: &&str| {
        let unescaped = rest.trim_start_matches('\'');
        is_formula(unescaped) || is_digits(unescaped)
    };
    let parse_constant = || text.strip_circumfix("=\"", '"').filter(|inner| !inner.contains('"'));
    text.strip_prefix('\'').filter(is_escaped).or_else(parse_constant).unwrap_or(text)
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
