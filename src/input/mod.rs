//! Reads JSON bodies and query strings into typed requests.
//!
//! serde's derive stops at the first error and turns numbers into floats. This reader keeps each
//! value as text until a [`value`] parser consumes it, and collects every error.

mod content;
mod split;
pub mod value;

use serde::{Serializer, de::IgnoredAny};

use self::split::Members;
pub use self::{content::validate_content, split::Raw};
use crate::domain::{Code, Error, Result, ValidationError};

/// Enough for several errors on each line of the largest draft.
const ERRORS_MAX: usize = 50_000;

type Errors = Vec<ValidationError>;

/// A request that can be read from the fields of a JSON object.
pub trait Input: Sized {
    /// An optimization: the name and maximum length of a large list, to split in the same pass.
    const LIST: Option<(&str, usize)> = None;

    /// Must read every field before it returns `None`, so that all errors are reported.
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self>;
}

/// For requests that have no fields.
impl Input for () {
    fn read(_: &mut Fields<'_, '_>) -> Option<Self> {
        Some(())
    }
}

pub fn from_json<T: Input>(body: &[u8]) -> Result<T> {
    let reject_malformed = |cause: &dyn std::fmt::Display| {
        Code::MalformedRequest.with_detail(format!("The body is not JSON in UTF-8: {cause}."))
    };
    let text = str::from_utf8(body).map_err(|cause| reject_malformed(&cause))?;
    let members = Members::split(text, T::LIST).map_err(|cause| {
        match serde_json::from_str::<Raw<'_>>(text) {
            Ok(_) if cause.is_data() => Error::invalid("", NOT_AN_OBJECT),
            Ok(_) => reject_malformed(&cause),
            Err(cause) => reject_malformed(&cause),
        }
    })?;
    let mut errors = Vec::new();
    match read_members(members, &Path::Root, &mut errors) {
        Some(input) if errors.is_empty() => Ok(input),
        _ => Err(Error::from_validation_errors(errors)),
    }
}

/// Reads query parameters or form fields, as an object whose values are all strings.
pub fn from_pairs<T: Input>(pairs: &[(String, String)]) -> Result<T> {
    let mut object = Vec::new();
    let entries = pairs.iter().map(|(name, value)| (name, value));
    serde_json::Serializer::new(&mut object).collect_map(entries).map_err(Error::internal)?;
    from_json(&object)
}

const NOT_AN_OBJECT: &str = "must be a JSON object";

/// A value's location. It is formatted as a JSON Pointer only if there is an error.
enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl Path<'_> {
    fn to_pointer(&self) -> String {
        match self {
            Self::Root => String::new(),
            Self::Field(parent, name) => {
                let name: String = name.chars().take(100).collect();
                format!("{}/{}", parent.to_pointer(), name.replace('~', "~0").replace('/', "~1"))
            }
            Self::Item(parent, index) => format!("{}/{index}", parent.to_pointer()),
        }
    }

    fn add_error(&self, errors: &mut Errors, detail: impl Into<String>) {
        if errors.len() < ERRORS_MAX {
            errors.push(ValidationError { pointer: self.to_pointer(), detail: detail.into() });
        }
    }
}

/// The fields of one object that have not been read yet. `null` is the same as missing.
pub struct Fields<'json, 'reader> {
    members: Members<'json>,
    path: &'reader Path<'reader>,
    errors: &'reader mut Errors,
}

impl<'json> Fields<'json, '_> {
    #[inline(always)]
    pub fn read_optional<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(Raw<'json>) -> Result<T, String>,
    ) -> Option<T> {
        let raw = self.take(name)?;
        parse(raw).map_err(|detail| self.add_error(name, detail)).ok()
    }

    #[inline(always)]
    pub fn read_required<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(Raw<'json>) -> Result<T, String>,
    ) -> Option<T> {
        let raw = self.take_required(name)?;
        parse(raw).map_err(|detail| self.add_error(name, detail)).ok()
    }

    pub fn read_optional_object<T: Input>(&mut self, name: &str) -> Option<T> {
        read_object(self.take(name)?, &Path::Field(self.path, name), self.errors)
    }

    pub fn read_required_object<T: Input>(&mut self, name: &str) -> Option<T> {
        read_object(self.take_required(name)?, &Path::Field(self.path, name), self.errors)
    }

    pub fn read_required_list<T: Input, const MAX: usize>(&mut self, name: &str) -> Option<Vec<T>> {
        let list_path = Path::Field(self.path, name);
        if let Some(items) = self.members.list.take() {
            self.take(name);
            return read_items(items, &list_path, |item, path| {
                read_members(item, path, self.errors)
            });
        }
        let items = self.read_required(name, |raw| split_array(raw, MAX))?;
        read_items(items, &list_path, |item, path| read_object(item, path, self.errors))
    }

    #[cold]
    pub fn add_error(&mut self, name: &str, detail: impl Into<String>) {
        Path::Field(self.path, name).add_error(self.errors, detail);
    }

    #[inline(always)]
    fn take_required(&mut self, name: &str) -> Option<Raw<'json>> {
        let raw = self.take(name);
        if raw.is_none() {
            self.add_error(name, "is required");
        }
        raw
    }

    /// Inlined, so that each name is compared as a constant.
    #[inline(always)]
    fn take(&mut self, name: &str) -> Option<Raw<'json>> {
        let (_, raw) = self.members.entries.iter_mut().find(|(other, _)| other == name)?;
        raw.take().filter(|raw| raw.get() != "null")
    }
}

fn split_array(raw: Raw<'_>, items_max: usize) -> Result<Vec<Raw<'_>>, String> {
    // `IgnoredAny` is zero-sized, so an oversized array is counted without allocating.
    let item_count =
        serde_json::from_str::<Vec<IgnoredAny>>(raw.get()).map_or(0, |items| items.len());
    if item_count > items_max {
        return Err(format!("must have at most {items_max} items, not {item_count}"));
    }
    serde_json::from_str(raw.get()).map_err(|_| "must be a JSON array".to_owned())
}

/// Unlike `collect`, this continues after an invalid item, so that every error is reported.
fn read_items<Item, T>(
    items: Vec<Item>,
    list_path: &Path<'_>,
    mut read_item: impl FnMut(Item, &Path<'_>) -> Option<T>,
) -> Option<Vec<T>> {
    let item_count = items.len();
    let mut valid_items = Vec::with_capacity(item_count);
    for (index, item) in items.into_iter().enumerate() {
        valid_items.extend(read_item(item, &Path::Item(list_path, index)));
    }
    (valid_items.len() == item_count).then_some(valid_items)
}

fn read_object<T: Input>(raw: Raw<'_>, path: &Path<'_>, errors: &mut Errors) -> Option<T> {
    let members =
        Members::split(raw.get(), T::LIST).map_err(|_| path.add_error(errors, NOT_AN_OBJECT));
    read_members(members.ok()?, path, errors)
}

fn read_members<T: Input>(members: Members<'_>, path: &Path<'_>, errors: &mut Errors) -> Option<T> {
    if members.excess_count > 0 {
        path.add_error(errors, format!("must have at most {} fields", split::MEMBERS_MAX));
        return None;
    }
    let mut fields = Fields { members, path, errors };
    let input = T::read(&mut fields);
    let entries = &fields.members.entries;
    for (name, _) in entries.iter().filter(|(_, value)| value.is_some()) {
        let is_duplicate = entries.iter().any(|(other, value)| other == name && value.is_none());
        let detail = if is_duplicate {
            "must be given only once"
        } else {
            "is not a known name; check its spelling"
        };
        Path::Field(path, name).add_error(fields.errors, detail);
    }
    input
}
