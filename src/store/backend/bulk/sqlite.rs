//! A bulk statement on SQLite: one execution for each row.

use diesel::{
    QueryResult, RunQueryDsl, SqliteConnection,
    query_builder::{AstPass, QueryFragment},
    sql_types::{BigInt, Binary, Nullable, Text},
    sqlite::Sqlite,
};

use super::{
    BindValue, Statement,
    statement::{Dialect, split_placeholders},
    value::Value,
};
use crate::store::backend::types::UtcTime;

/// Returns those of `rows` whose execution changed the table.
pub fn execute<'r, 'a>(
    connection: &mut SqliteConnection,
    statement: Statement<'_>,
    rows: &[&'r [BindValue<'a>]],
) -> QueryResult<Vec<&'r [BindValue<'a>]>> {
    let template = Template::new(&statement.to_sql(Dialect::Sqlite, rows[0]), rows[0]);
    let mut affected_rows = Vec::with_capacity(rows.len());
    for &row in rows {
        let query = RowQuery { template: &template, row };
        if query.execute(connection)? > 0 {
            affected_rows.push(row);
        }
    }
    Ok(affected_rows)
}

/// SQL in which each value is bound once, however often it is referenced.
struct Template {
    prefix: String,
    /// A value's index in the row, and the text that follows its `?`.
    binds: Vec<(usize, String)>,
}

impl Template {
    fn new(sql: &str, row: &[BindValue<'_>]) -> Self {
        let (prefix, placeholders) = split_placeholders(sql);
        let mut template = Self { prefix: prefix.to_owned(), binds: Vec::with_capacity(row.len()) };
        for (name, text) in placeholders {
            let row_index = row.iter().position(|bind| bind.name == name);
            let bind_index = template.binds.iter().position(|(index, _)| Some(*index) == row_index);
            let tail = template.binds.last_mut().map_or(&mut template.prefix, |(_, text)| text);
            match (row_index, bind_index) {
                (_, Some(index)) => *tail += &format!("?{}{text}", index + 1),
                (Some(index), None) => template.binds.push((index, text.to_owned())),
                (None, None) => tail.extend([":", name, text]),
            }
        }
        template
    }
}

struct RowQuery<'a> {
    template: &'a Template,
    row: &'a [BindValue<'a>],
}

impl_cached_query!(RowQuery);

impl QueryFragment<Sqlite> for RowQuery<'_> {
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Sqlite>) -> QueryResult<()> {
        out.push_sql(&self.template.prefix);
        for (index, text) in &self.template.binds {
            match &self.row[*index].value {
                Value::Text(text) | Value::Total(text) => {
                    out.push_bind_param::<Nullable<Text>, _>(text)
                }
                Value::Integer(integer) => out.push_bind_param::<Nullable<BigInt>, _>(integer),
                Value::Time(time) => out.push_bind_param::<Nullable<UtcTime>, _>(time),
                Value::Bytes(bytes) => out.push_bind_param::<Nullable<Binary>, _>(bytes),
            }?;
            out.push_sql(text);
        }
        Ok(())
    }
}
