//! Reads statements. Queries and expressions are sqlparser's; it lacks much of Spark's DDL and MERGE.

mod definition;
mod dialect;
mod table;
mod write;

use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, SelectItem, SetExpr, TableFactor, TableWithJoins};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
pub(crate) use definition::Definition;
use keyberg::Result;
pub(crate) use write::{Action, Change, Clause, Merge, When, Write};

use crate::error::Ours;

type Parsed<T> = Result<T, ParserError>;

/// One statement, read but not yet checked against any table.
#[derive(Debug, Clone)]
pub struct Statement(pub(crate) Kind);

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    Query(Box<Query>),
    Explain { query: Box<Query>, analyze: bool },
    ExplainWrite(Box<Write>),
    Write(Box<Write>),
    Definition(Box<Definition>),
}

impl Statement {
    /// The statements of a script, which semicolons separate.
    pub fn parse_all(script: &str) -> Result<Vec<Self>> {
        let (mut parser, mut statements) = (dialect::parser(script).ours()?, Vec::new());
        loop {
            while parser.consume_token(&Token::SemiColon) {}
            if parser.peek_token_ref().token == Token::EOF {
                return Ok(statements);
            }
            statements.push(Self(statement(&mut parser).ours()?));
            if !matches!(parser.peek_token_ref().token, Token::SemiColon | Token::EOF) {
                return parser.expected("the end of the statement", parser.peek_token()).ours();
            }
        }
    }

    /// Whether its outcome is rows.
    pub fn gives_rows(&self) -> bool {
        match &self.0 {
            Kind::Definition(definition) => matches!(**definition, Definition::ShowTables | Definition::Describe(_)),
            kind => !matches!(kind, Kind::Write(_)),
        }
    }
}

fn statement(parser: &mut Parser) -> Parsed<Kind> {
    if parser.parse_keyword(Keyword::EXPLAIN) {
        let analyze = parser.parse_keyword(Keyword::ANALYZE);
        _ = word(parser, "EXTENDED") || word(parser, "FORMATTED");
        return match write::parse(parser)? {
            Some(_) if analyze => refuse("EXPLAIN ANALYZE takes a query; a write reports what it did when it is run"),
            Some(write) => Ok(Kind::ExplainWrite(Box::new(write))),
            None => Ok(Kind::Explain { query: query(parser)?, analyze }),
        };
    }
    if let Some(write) = write::parse(parser)? {
        return Ok(Kind::Write(Box::new(write)));
    }
    if let Some(definition) = definition::parse(parser)? {
        return Ok(Kind::Definition(Box::new(definition)));
    }
    match parser.parse_one_of_keywords(&[Keyword::CALL, Keyword::SET, Keyword::BEGIN, Keyword::START, Keyword::COMMIT])
    {
        None => query(parser).map(Kind::Query),
        Some(Keyword::CALL) => {
            refuse("there are no procedures; use the commands maintain, compact, expire or rollback")
        }
        Some(Keyword::SET) => {
            refuse("a session has no settings; leave out SET, or use ALTER TABLE ... SET TBLPROPERTIES")
        }
        Some(_) => refuse("there are no transactions; each write is one snapshot"),
    }
}

fn query(parser: &mut Parser) -> Parsed<Box<Query>> {
    let query = parser.parse_query()?;
    match query.body.as_ref() {
        SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
            refuse("a write cannot follow WITH; put the WITH inside its query, or make a temporary view")
        }
        SetExpr::Select(select) if select.into.is_some() => refuse("use CREATE TABLE ... AS in place of SELECT INTO"),
        _ => Ok(query),
    }
}

/// A text that is one expression.
pub(crate) fn expression(text: &str) -> Result<Expr> {
    let mut parser = dialect::parser(text).ours()?;
    let expr = parser.parse_expr().ours()?;
    parser.expect_token(&Token::EOF).ours().map(|_| expr)
}

/// `SELECT items FROM relation WHERE filter`. Without items, it selects every column.
pub(crate) fn select(items: Vec<SelectItem>, relation: TableFactor, filter: Option<Expr>) -> Result<Query> {
    let mut query = *dialect::parser("SELECT *").and_then(|mut parser| parser.parse_query()).ours()?;
    if let SetExpr::Select(select) = query.body.as_mut() {
        (select.from, select.selection) = (vec![TableWithJoins { relation, joins: Vec::new() }], filter);
        if !items.is_empty() {
            select.projection = items;
        }
    }
    Ok(query)
}

pub(crate) fn name_parts(name: &ObjectName) -> Vec<String> {
    name.0.iter().map(|part| part.as_ident().map_or_else(|| part.to_string(), |ident| ident.value.clone())).collect()
}

/// Takes the next token if it is this word, which need not be one of sqlparser's keywords.
fn word(parser: &mut Parser, wanted: &str) -> bool {
    let is_next =
        matches!(&parser.peek_token_ref().token, Token::Word(word) if word.value.eq_ignore_ascii_case(wanted));
    if is_next {
        parser.advance_token();
    }
    is_next
}

fn name(parser: &mut Parser) -> Parsed<String> {
    parser.parse_identifier().map(|ident| ident.value)
}

/// `(item, ...)`.
fn bracketed<T>(parser: &mut Parser, mut item: impl FnMut(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let items = parser.parse_comma_separated(|parser| item(parser))?;
    parser.expect_token(&Token::RParen).map(|_| items)
}

/// A list of items, in brackets or not.
fn list<T>(parser: &mut Parser, mut item: impl FnMut(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
    match parser.peek_token_ref().token {
        Token::LParen => bracketed(parser, item),
        _ => parser.parse_comma_separated(|parser| item(parser)),
    }
}

fn refuse<T>(why: impl Into<String>) -> Parsed<T> {
    Err(ParserError::ParserError(why.into()))
}
