//! The named values of one row.

use std::borrow::Cow;

use crate::{
    domain::{
        Amount, DeliveryId, DraftId, EpochId, EventId, Generation, GrantId, RevisionNumber, Time,
    },
    store::backend::types::DbTimestamp,
};

#[derive(Debug, PartialEq)]
pub struct BindValue<'a> {
    pub(super) name: &'static str,
    pub(super) is_column: bool,
    pub(super) value: Value<'a>,
}

/// A value to store in the column `name`.
pub fn column<'a>(name: &'static str, value: impl Into<Value<'a>>) -> BindValue<'a> {
    BindValue { name, is_column: true, value: value.into() }
}

/// A value that only the statement's filter references.
pub fn parameter<'a>(name: &'static str, value: impl Into<Value<'a>>) -> BindValue<'a> {
    BindValue { name, is_column: false, value: value.into() }
}

#[derive(Debug, PartialEq)]
pub enum Value<'a> {
    Text(Option<Cow<'a, str>>),
    /// Sent as text, and cast on PostgreSQL.
    Total(Option<Cow<'a, str>>),
    Integer(Option<i64>),
    Time(Option<DbTimestamp>),
    Bytes(Option<&'a [u8]>),
}

macro_rules! impl_into_value {
    ($($type:ty => $variant:ident, $convert:expr;)*) => {$(
        impl<'a> From<Option<$type>> for Value<'a> {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }

        impl<'a> From<$type> for Value<'a> {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }
    )*};
}

impl_into_value! {
    &'a str => Text, Cow::from;
    &'a String => Text, Cow::from;
    String => Text, Cow::from;
    Amount => Total, |amount| amount.to_string().into();
    &'a DraftId => Text, |id| id.as_str().into();
    &'a EpochId => Text, |id| id.as_str().into();
    &'a GrantId => Text, |id| id.as_str().into();
    &'a DeliveryId => Text, |id| id.as_str().into();
    i64 => Integer, std::convert::identity;
    Generation => Integer, Generation::get;
    RevisionNumber => Integer, RevisionNumber::get;
    EventId => Integer, EventId::get;
    Time => Time, DbTimestamp;
    &'a [u8] => Bytes, std::convert::identity;
}

impl<'a> From<&'a Option<String>> for Value<'a> {
    fn from(value: &'a Option<String>) -> Self {
        value.as_ref().into()
    }
}

impl Value<'_> {
    pub(super) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Total(text) => text.as_deref(),
            _ => None,
        }
    }
}
