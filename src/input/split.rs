//! Splits one level of JSON into unparsed values, in bounded memory.

use std::{borrow::Cow, fmt};

use jiter::{Jiter, Peek};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// Far more fields than any request has.
pub const MEMBERS_MAX: usize = 100;

/// The text of one well-formed JSON value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Raw<'json>(&'json str);

impl<'json> Raw<'json> {
    pub fn get(self) -> &'json str {
        self.0
    }
}

impl<'json> Deserialize<'json> for Raw<'json> {
    fn deserialize<D: Deserializer<'json>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get()))
    }
}

/// An object's members in order, duplicates included. A value is `None` once it has been taken.
#[derive(Debug, Default, PartialEq)]
pub struct Members<'json> {
    pub entries: Vec<(Cow<'json, str>, Option<Raw<'json>>)>,
    /// The number of members beyond `MEMBERS_MAX`, which are not stored.
    pub excess_count: usize,
    /// The items of the `list` that [`Members::split`] was given, if it split them too.
    pub list: Option<Vec<Members<'json>>>,
}

/// The name and maximum length of a field that holds an array of objects.
pub type ListField = (&'static str, usize);

impl<'json> Members<'json> {
    /// jiter splits a typical object and its `list` in one pass. Input that it rejects falls back
    /// to serde_json, which leaves a value unparsed even if it is too deep or not Unicode, so that
    /// the reader can report the error at its field.
    pub fn split(json: &'json str, list: Option<ListField>) -> serde_json::Result<Self> {
        Self::split_with_jiter(json, list).map_or_else(|| serde_json::from_str(json), Ok)
    }

    fn split_with_jiter(json: &'json str, list: Option<ListField>) -> Option<Self> {
        let mut splitter = JiterSplitter { json, jiter: Jiter::new(json.as_bytes()) };
        splitter.split_object(list).filter(|_| splitter.jiter.finish().is_ok())
    }

    fn push(&mut self, name: Cow<'json, str>, value: Raw<'json>) {
        match self.entries.len() {
            ..MEMBERS_MAX => self.entries.push((name, Some(value))),
            _ => self.excess_count += 1,
        }
    }
}

struct JiterSplitter<'json> {
    json: &'json str,
    jiter: Jiter<'json>,
}

impl<'json> JiterSplitter<'json> {
    fn split_object(&mut self, mut list: Option<ListField>) -> Option<Members<'json>> {
        let mut members = Members { entries: Vec::with_capacity(8), ..Members::default() };
        let mut next_name = self.jiter.next_object().ok()?;
        while let Some(name) = next_name {
            // A name with an escape sequence is not a slice of `json`, so this returns `None`.
            let name = self.json.get(self.json.substr_range(name)?)?;
            let kind = self.jiter.peek().ok()?;
            let start = self.jiter.current_index();
            match list.take_if(|(list, _)| name == *list) {
                Some((_, items_max)) => members.list = Some(self.split_array(items_max)?),
                None if kind == Peek::String => self.jiter.known_bytes().map(drop).ok()?,
                None => self.jiter.known_skip(kind).ok()?,
            }
            members.push(name.into(), Raw(self.json.get(start..self.jiter.current_index())?));
            next_name = self.jiter.next_key().ok()?;
        }
        Some(members)
    }

    fn split_array(&mut self, items_max: usize) -> Option<Vec<Members<'json>>> {
        let mut items = Vec::with_capacity(32);
        let mut next = self.jiter.next_array().ok()?;
        while next.is_some() && items.len() < items_max {
            items.push(self.split_object(None)?);
            next = self.jiter.array_step().ok()?;
        }
        next.is_none().then_some(items)
    }
}

/// serde borrows a `Cow` only as a field.
#[derive(Deserialize)]
struct Name<'json>(#[serde(borrow)] Cow<'json, str>);

impl<'json> Deserialize<'json> for Members<'json> {
    fn deserialize<D: Deserializer<'json>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'json> Visitor<'json> for Members<'json> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'json>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Name(name), value)) = map.next_entry()? {
            self.push(name, value);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const LIST: Option<ListField> = Some(("l", 2));
    const ORDER: &str =
        r#" {"é" : "x\n\u00e9", "l": [{"n": -1.5e3 , "o": {"p": [null]}}, {}], "t":true} "#;

    /// serde_json must accept any input that jiter accepts, and split it identically.
    fn assert_splitters_agree(json: &str) {
        let Some(mut members) = Members::split_with_jiter(json, LIST) else { return };
        if let Some(items) = members.list.take() {
            let (_, list) = members.entries.iter().find(|(name, _)| name == "l").unwrap();
            assert_eq!(items, serde_json::from_str::<Vec<Members>>(list.unwrap().get()).unwrap());
        }
        assert_eq!(members, serde_json::from_str(json).unwrap());
    }

    #[test]
    fn typical_object_uses_jiter_and_others_fall_back_to_serde_json() {
        assert_eq!(Members::split(ORDER, LIST).unwrap().list.unwrap().len(), 2);
        assert_splitters_agree(ORDER);

        let deep = format!(r#"{{"l": [], "a": {}{}}}"#, "[".repeat(999), "]".repeat(999));
        let fallbacks = [r#"{"\u006c": [], "a": 1}"#, r#"{"l": [], "a": "\ud800"}"#, &deep];
        for json in fallbacks.into_iter().chain([r#"{"l": [{}, {}, {}], "a": 1}"#]) {
            let Members { entries, list, .. } = Members::split(json, LIST).unwrap();
            assert_eq!((&*entries[0].0, &*entries[1].0, list), ("l", "a", None));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), cases: 5000, ..Default::default()
        })]
        #[test]
        fn both_splitters_agree_on_mutated_json(
            start in 0..ORDER.len(),
            removed in 0..4_usize,
            inserted in r#"[\[\]{},:"\\ \t\n\x00\x0c0-9eE.+\-uNIl]{0,2}"#,
        ) {
            let end = ORDER.floor_char_boundary(start + removed);
            let start = ORDER.floor_char_boundary(start);
            assert_splitters_agree(&[&ORDER[..start], &inserted, &ORDER[end..]].concat());
        }
    }
}
