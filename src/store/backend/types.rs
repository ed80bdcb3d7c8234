//! Column types that differ between the databases, and how domain types are read from columns.

use std::{fmt::Display, str::FromStr};

use chrono::{DateTime, NaiveDate};
use diesel::{
    backend::Backend,
    deserialize::{self, FromSql, Queryable},
    expression::AsExpression,
    pg::{Pg, PgValue, data_types::PgNumeric},
    query_builder::QueryId,
    serialize::{self, IsNull, Output, ToSql},
    sql_types::{BigInt, Numeric, SqlType, Text, Timestamptz},
    sqlite::{Sqlite, SqliteValue},
};

use crate::domain::{
    Amount, AttemptOutcome, Currency, DeliveryId, DeliveryState, DraftId, EpochId, EventId,
    EventKind, Generation, GrantId, MessageType, PrincipalId, RevisionNumber, Role, Status, Time,
    format_timestamp,
};

/// `timestamptz` on PostgreSQL, and the text of [`format_timestamp`] on SQLite.
#[derive(Clone, Copy, Debug, Default, QueryId, SqlType)]
#[diesel(postgres_type(oid = 1184, array_oid = 1185), sqlite_type(name = "Text"))]
pub struct UtcTime;

/// `numeric` on PostgreSQL, and decimal text on SQLite.
#[derive(Clone, Copy, Debug, Default, QueryId, SqlType)]
#[diesel(postgres_type(oid = 1700, array_oid = 1231), sqlite_type(name = "Text"))]
pub struct Total;

/// Text such as `2027-01-10`, on both databases.
#[derive(Clone, Copy, Debug, Default, QueryId, SqlType)]
#[diesel(postgres_type(oid = 25, array_oid = 1009), sqlite_type(name = "Text"))]
pub struct IsoDate;

/// Binds a [`Time`] to a [`UtcTime`] column.
#[derive(Clone, Copy, Debug, PartialEq, AsExpression)]
#[diesel(sql_type = UtcTime)]
pub struct DbTimestamp(pub Time);

impl ToSql<UtcTime, Pg> for DbTimestamp {
    fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, Pg>) -> serialize::Result {
        ToSql::<Timestamptz, Pg>::to_sql(&self.0, out)
    }
}

impl ToSql<UtcTime, Sqlite> for DbTimestamp {
    fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, Sqlite>) -> serialize::Result {
        out.set_value(format_timestamp(self.0));
        Ok(IsNull::No)
    }
}

impl FromSql<UtcTime, Pg> for Time {
    fn from_sql(value: PgValue<'_>) -> deserialize::Result<Self> {
        FromSql::<Timestamptz, Pg>::from_sql(value)
    }
}

impl FromSql<UtcTime, Sqlite> for Time {
    fn from_sql(mut value: SqliteValue<'_, '_, '_>) -> deserialize::Result<Self> {
        Ok(DateTime::parse_from_rfc3339(value.read_text())?.to_utc())
    }
}

impl<Db: Backend> FromSql<IsoDate, Db> for NaiveDate
where
    String: FromSql<Text, Db>,
{
    fn from_sql(value: Db::RawValue<'_>) -> deserialize::Result<Self> {
        parse_text(&String::from_sql(value)?)
    }
}

/// Reads each `$type` from a column of `$sql_type`, by applying `$convert` to its `$raw` value.
macro_rules! impl_from_sql {
    ($sql_type:ty as $raw:ty, $convert:expr, for $($type:ty),*) => {$(
        impl<Db: Backend> FromSql<$sql_type, Db> for $type where $raw: FromSql<$sql_type, Db> {
            fn from_sql(value: Db::RawValue<'_>) -> deserialize::Result<Self> {
                $convert(<$raw>::from_sql(value)?)
            }
        }

        impl_queryable!($sql_type, $type);
    )*};
}

macro_rules! impl_queryable {
    ($sql_type:ty, $type:ty) => {
        impl<Db: Backend> Queryable<$sql_type, Db> for $type
        where
            Self: FromSql<$sql_type, Db>,
        {
            type Row = Self;

            fn build(row: Self) -> deserialize::Result<Self> {
                Ok(row)
            }
        }
    };
}

impl_from_sql!(BigInt as i64, |number: i64| Ok(number.into()), for Generation, RevisionNumber, EventId);
impl_from_sql!(Text as String, |text: String| Ok(text.into()),
    for DraftId, EpochId, GrantId, PrincipalId, DeliveryId);
impl_from_sql!(Text as String, |text: String| parse_text(&text),
    for Status, EventKind, Role, Currency, MessageType, DeliveryState, AttemptOutcome);
impl_queryable!(Total, Amount);

fn parse_text<T: FromStr<Err: Display>>(text: &str) -> deserialize::Result<T> {
    text.parse().map_err(|cause| format!("stored value {text:?}: {cause}").into())
}

impl FromSql<Total, Sqlite> for Amount {
    fn from_sql(mut value: SqliteValue<'_, '_, '_>) -> deserialize::Result<Self> {
        parse_text(value.read_text())
    }
}

impl FromSql<Total, Pg> for Amount {
    fn from_sql(value: PgValue<'_>) -> deserialize::Result<Self> {
        const NOT_A_TOTAL: &str = "a stored total is negative or out of range";
        let PgNumeric::Positive { weight, scale, digits } =
            FromSql::<Numeric, Pg>::from_sql(value)?
        else {
            return Err(NOT_A_TOTAL.into());
        };
        // The digits are in base 10,000, and `weight` is the exponent of the first.
        let mut minor_units = 0_i128;
        for (index, digit) in (0..).zip(digits) {
            let power = (i32::from(weight) - index) * 4 + i32::from(scale);
            let factor = 10_i128.checked_pow(power.unsigned_abs()).ok_or(NOT_A_TOTAL)?;
            let digit = i128::from(digit);
            let term = if power < 0 { Some(digit / factor) } else { digit.checked_mul(factor) };
            minor_units = term.and_then(|term| term.checked_add(minor_units)).ok_or(NOT_A_TOTAL)?;
        }
        Ok(Self { minor_units, places: scale.into() })
    }
}
