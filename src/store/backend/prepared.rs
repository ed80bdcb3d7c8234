//! Hand-written SQL that is prepared once per connection. diesel's `sql_query` never is.

use std::marker::PhantomData;

use diesel::{
    QueryResult, RunQueryDsl,
    backend::Backend,
    query_builder::{AstPass, Query, QueryFragment, QueryId},
    serialize::ToSql,
    sql_types::HasSqlType,
};

/// A query whose rows have the SQL type `Row`, built left to right from text and values.
pub struct Prepared<Row, Head> {
    head: Head,
    text: &'static str,
    row: PhantomData<Row>,
}

pub struct Empty;

pub struct Bound<Prefix, Type, Value>(Prefix, Value, PhantomData<Type>);

pub fn prepared<Row>(text: &'static str) -> Prepared<Row, Empty> {
    Prepared { head: Empty, text, row: PhantomData }
}

impl<Row, Head> Prepared<Row, Head> {
    /// Appends a bound value, and the text that follows it.
    pub fn bind<Type, Value>(
        self,
        value: Value,
        text: &'static str,
    ) -> Prepared<Row, Bound<Self, Type, Value>> {
        Prepared { head: Bound(self, value, PhantomData), text, row: PhantomData }
    }
}

impl<Database: Backend> QueryFragment<Database> for Empty {
    fn walk_ast<'b>(&'b self, _: AstPass<'_, 'b, Database>) -> QueryResult<()> {
        Ok(())
    }
}

impl<Database, Prefix, Type, Value> QueryFragment<Database> for Bound<Prefix, Type, Value>
where
    Database: Backend + HasSqlType<Type>,
    Prefix: QueryFragment<Database>,
    Value: ToSql<Type, Database>,
{
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Database>) -> QueryResult<()> {
        self.0.walk_ast(out.reborrow())?;
        out.push_bind_param::<Type, _>(&self.1)
    }
}

impl<Database: Backend, Row, Head: QueryFragment<Database>> QueryFragment<Database>
    for Prepared<Row, Head>
{
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Database>) -> QueryResult<()> {
        self.head.walk_ast(out.reborrow())?;
        out.push_sql(self.text);
        Ok(())
    }
}

impl<Row, Head> Query for Prepared<Row, Head> {
    type SqlType = Row;
}

/// Without a static id, diesel caches a statement by its text.
impl<Row, Head> QueryId for Prepared<Row, Head> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl<Row, Head, Connection> RunQueryDsl<Connection> for Prepared<Row, Head> {}
