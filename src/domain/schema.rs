//! The limits on single values, and their JSON Schemas for OpenAPI and MCP. `input::value` enforces
//! them. A field refers to a schema with `#[schema(value_type = ...)]`.

use utoipa::{
    PartialSchema, ToSchema,
    openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type, schema::SchemaType},
};

use super::{Amount, Currency, LEASE_SECONDS_MAX, Number};

/// The longest supplier, SKU, merchant, holder or other name, in characters.
pub const NAME_CHARACTERS_MAX: usize = 255;
/// The longest description, reason or comment.
pub const NOTE_CHARACTERS_MAX: usize = 4_000;
/// The longest rationale or note to the supplier.
pub const LONG_TEXT_CHARACTERS_MAX: usize = 100_000;

// These type names are the schema names in the OpenAPI document.
pub struct Name;
pub struct Label;
pub struct Note;
pub struct Essay;
pub struct Positive;
pub struct NonNegative;
pub struct LeaseSeconds;
pub struct Instant;

const NOT_BLANK: &str =
    r"[^\u0000\t-\r \u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]";
const NO_NUL: &str = r"[^\u0000]*";
const EXPONENT: &str = "[eE][+-]?[0-9]+";
const NUMBER_LIMIT: isize = 100_000_000_000;

macro_rules! define_schemas {
    ($($name:ident => $schema:expr,)*) => {$(
        impl ToSchema for $name {}

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }
    )*};
}

define_schemas! {
    Name => build_text(NAME_CHARACTERS_MAX)
        .min_length(Some(1))
        .pattern(Some(format!("^{NO_NUL}{NOT_BLANK}{NO_NUL}$")))
        .description(Some("Exact text that is not blank.")),
    Label => build_text(NAME_CHARACTERS_MAX),
    Note => build_text(NOTE_CHARACTERS_MAX),
    Essay => build_text(LONG_TEXT_CHARACTERS_MAX),
    Number => build_decimal("[+-]?", "").exclusive_minimum(Some(-NUMBER_LIMIT)),
    Positive => build_decimal(r"\+?", "").exclusive_minimum(Some(0)),
    NonNegative => build_decimal(r"\+?", &format!("|-[0.]+({EXPONENT})?")).minimum(Some(0)),
    LeaseSeconds => ObjectBuilder::new()
        .schema_type(Type::Integer)
        .minimum(Some(1))
        .maximum(Some(isize::try_from(LEASE_SECONDS_MAX).unwrap_or(isize::MAX))),
    Instant => build_string().format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime))),
    Amount => build_string()
        .pattern(Some(r"^-?[0-9]+(\.[0-9]+)?$"))
        .description(Some("An exact amount, rounded once, half away from zero, to its currency's places."))
        .examples(["2412.65"]),
    Currency => build_string()
        .enum_values(Some(list_currency_codes()))
        .description(Some("An ISO 4217 code, such as USD."))
        .examples(["USD"]),
}

fn build_string() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

fn build_text(characters_max: usize) -> ObjectBuilder {
    build_string().max_length(Some(characters_max)).pattern(Some(format!("^{NO_NUL}$")))
}

fn build_decimal(sign: &str, other_forms: &str) -> ObjectBuilder {
    let digits = format!(r"0*[0-9]{{1,11}}(\.[0-9]{{0,6}}0*)?|\.[0-9]{{1,6}}0*|[0-9.]+{EXPONENT}");
    ObjectBuilder::new()
        .schema_type(SchemaType::from_iter([Type::String, Type::Number]))
        .pattern(Some(format!("^({sign}({digits}){other_forms})$")))
        .exclusive_maximum(Some(NUMBER_LIMIT))
        .description(Some(
            "An exact decimal of up to 6 places, below 10^11. Never rounded; returned as a string.",
        ))
        .examples(["48"])
}

/// Filters with the parser, so that the schema lists exactly the codes that it accepts.
fn list_currency_codes() -> impl Iterator<Item = String> {
    let pairs = ('A'..='Z').flat_map(|first| ('A'..='Z').map(move |second| (first, second)));
    pairs
        .flat_map(|(first, second)| ('A'..='Z').map(move |third| format!("{first}{second}{third}")))
        .filter(|code| code.parse::<Currency>().is_ok())
}
