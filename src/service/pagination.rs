//! Cursor pagination.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Serialize, de::DeserializeOwned};

use crate::input::{
    Fields, Input, Raw,
    value::{self, Parsed},
};

pub const LIMIT_DEFAULT: i64 = 100;
pub const LIMIT_MAX: i64 = 1000;
pub const INVALID_CURSOR: &str = "must be a `next_cursor` of this same list, unchanged";
const CURSOR_CHARACTERS_MAX: usize = 4096;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Page<Item> {
    pub items: Vec<Item>,
    /// Pass it as `cursor` for the next page. Null on the last.
    pub next_cursor: Option<String>,
}

impl<Item> Page<Item> {
    /// `items` was read with a limit of one more than `limit`, to learn whether a page follows.
    pub fn new<Position: Serialize>(
        mut items: Vec<Item>,
        limit: i64,
        get_position: impl Fn(&Item) -> Position,
    ) -> Self {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        let has_more = items.len() > limit;
        items.truncate(limit);
        let next_cursor =
            items.last().filter(|_| has_more).map(|last| encode_cursor(&get_position(last)));
        Self { items, next_cursor }
    }
}

#[derive(Clone, Debug)]
pub struct PageQuery<Position> {
    pub limit: i64,
    pub cursor: Option<Position>,
}

impl<Position> Default for PageQuery<Position> {
    fn default() -> Self {
        Self { limit: LIMIT_DEFAULT, cursor: None }
    }
}

impl<Position: DeserializeOwned> Input for PageQuery<Position> {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let limit = fields.read_optional("limit", value::parse_integer_parameter(1..=LIMIT_MAX));
        Some(Self {
            limit: limit.unwrap_or(LIMIT_DEFAULT),
            cursor: fields.read_optional("cursor", decode_cursor),
        })
    }
}

pub fn encode_cursor(position: &impl Serialize) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::to_vec(position).unwrap_or_default())
}

fn decode_cursor<Position: DeserializeOwned>(raw: Raw<'_>) -> Parsed<Position> {
    let json = URL_SAFE_NO_PAD.decode(value::parse_text(CURSOR_CHARACTERS_MAX)(raw)?).ok();
    json.and_then(|json| serde_json::from_slice(&json).ok())
        .ok_or_else(|| INVALID_CURSOR.to_owned())
}
