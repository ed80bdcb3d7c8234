//! A bulk statement on PostgreSQL: one execution, with an array for each bind value.

use diesel::{
    QueryResult,
    pg::Pg,
    query_builder::{AstPass, QueryFragment},
    serialize::ToSql,
    sql_types::{Array, BigInt, Binary, HasSqlType, Nullable, SingleValue, Text},
};

use super::{
    BindValue, Statement,
    statement::{Dialect, split_placeholders},
    value::Value,
};
use crate::store::backend::types::{DbTimestamp, UtcTime};

/// `WITH input AS (the rows)`, followed by a statement on `input`.
pub struct ArrayQuery<'a> {
    first_row: &'a [BindValue<'a>],
    columns: Vec<Column<'a>>,
    statement_sql: String,
}

impl_cached_query!(ArrayQuery);

enum Column<'a> {
    Text(Vec<Option<&'a str>>),
    Integer(Vec<Option<i64>>),
    Time(Vec<Option<DbTimestamp>>),
    Bytes(Vec<Option<&'a [u8]>>),
}

impl<'a> ArrayQuery<'a> {
    /// `rows` must not be empty.
    pub fn new(statement: Statement<'_>, returning: &str, rows: &[&'a [BindValue<'a>]]) -> Self {
        let first_row = rows[0];
        let sql = statement.to_sql(Dialect::Postgres, first_row) + returning;
        let (prefix, placeholders) = split_placeholders(&sql);
        let mut statement_sql = prefix.to_owned();
        statement_sql.extend(placeholders.flat_map(|(name, text)| ["input.", name, text]));
        let columns = (0..first_row.len()).map(|index| Column::from_rows(rows, index)).collect();
        Self { first_row, columns, statement_sql }
    }
}

impl<'a> Column<'a> {
    fn from_rows(rows: &[&'a [BindValue<'a>]], index: usize) -> Self {
        let values = rows.iter().map(|row| &row[index].value);
        macro_rules! collect_variant {
            ($variant:ident) => {{
                let unwrap_variant = |value: &Value<'a>| {
                    if let Value::$variant(inner) = value { *inner } else { None }
                };
                Self::$variant(values.map(unwrap_variant).collect())
            }};
        }
        match rows[0][index].value {
            Value::Text(_) | Value::Total(_) => Self::Text(values.map(Value::as_text).collect()),
            Value::Integer(_) => collect_variant!(Integer),
            Value::Time(_) => collect_variant!(Time),
            Value::Bytes(_) => collect_variant!(Bytes),
        }
    }
}

impl QueryFragment<Pg> for ArrayQuery<'_> {
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        out.push_sql("WITH input AS (SELECT ");
        for (index, (bind, column)) in self.first_row.iter().zip(&self.columns).enumerate() {
            out.push_sql(if index == 0 { "" } else { ", " });
            match column {
                Column::Text(texts) => push_values::<Text, _>(out.reborrow(), texts),
                Column::Integer(integers) => push_values::<BigInt, _>(out.reborrow(), integers),
                Column::Time(times) => push_values::<UtcTime, _>(out.reborrow(), times),
                Column::Bytes(bytes) => push_values::<Binary, _>(out.reborrow(), bytes),
            }?;
            let is_total = matches!(bind.value, Value::Total(_));
            out.push_sql(if is_total { "::numeric AS " } else { " AS " });
            out.push_sql(bind.name);
        }
        out.push_sql(") ");
        out.push_sql(&self.statement_sql);
        Ok(())
    }
}

/// A single row is sent as scalars, which avoids a join. For several, `unnest` is in the SELECT
/// list, since in FROM it would first copy each array into a temporary table.
fn push_values<'b, Type: SingleValue + 'static, T>(
    mut out: AstPass<'_, 'b, Pg>,
    values: &'b Vec<Option<T>>,
) -> QueryResult<()>
where
    Pg: HasSqlType<Nullable<Type>> + HasSqlType<Array<Nullable<Type>>>,
    Option<T>: ToSql<Nullable<Type>, Pg>,
    Vec<Option<T>>: ToSql<Array<Nullable<Type>>, Pg>,
{
    if let [value] = &values[..] {
        return out.push_bind_param::<Nullable<Type>, _>(value);
    }
    out.push_sql("unnest(");
    out.push_bind_param::<Array<Nullable<Type>>, _>(values)?;
    out.push_sql(")");
    Ok(())
}
