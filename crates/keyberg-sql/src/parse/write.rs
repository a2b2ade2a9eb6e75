//! INSERT, UPDATE, DELETE, TRUNCATE and MERGE.

use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, Query, TableFactor};
use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::{Parsed, bracketed, name, query, refuse};

#[derive(Debug, Clone)]
pub(crate) struct Write {
    pub name: ObjectName,
    pub alias: Option<Ident>,
    pub action: Action,
}

#[derive(Debug, Clone)]
pub(crate) enum Action {
    /// Without columns, the query's are the table's in order.
    Insert {
        columns: Vec<String>,
        query: Box<Query>,
        overwrites: bool,
    },
    Update {
        assignments: Vec<(ObjectName, Expr)>,
        filter: Option<Expr>,
    },
    Delete {
        filter: Option<Expr>,
    },
    Merge(Box<Merge>),
}

#[derive(Debug, Clone)]
pub(crate) struct Merge {
    pub source: TableFactor,
    pub on: Expr,
    pub clauses: Vec<Clause>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

#[derive(Debug, Clone)]
pub(crate) struct Clause {
    pub when: When,
    pub condition: Option<Expr>,
    pub change: Change,
}

#[derive(Debug, Clone)]
pub(crate) enum Change {
    Delete,
    /// `SET *` or `INSERT *`.
    FromSource,
    Assign(Vec<(ObjectName, Expr)>),
    /// `INSERT VALUES (...)`, without names.
    Values(Vec<Expr>),
}

/// The write that comes next, if one does.
pub(super) fn parse(parser: &mut Parser) -> Parsed<Option<Write>> {
    let Some(verb) = parser.parse_one_of_keywords(&[K::INSERT, K::UPDATE, K::DELETE, K::TRUNCATE, K::MERGE]) else {
        return Ok(None);
    };
    let overwrites = verb == K::INSERT && parser.parse_keyword(K::OVERWRITE);
    _ = parser.parse_one_of_keywords(if verb == K::DELETE { &[K::FROM] } else { &[K::INTO] });
    _ = parser.parse_keyword(K::TABLE);
    let name = parser.parse_object_name(false)?;
    let alias = if matches!(verb, K::INSERT | K::TRUNCATE) { None } else { alias(parser)? };
    let action = match verb {
        K::INSERT => insert(parser, overwrites)?,
        K::UPDATE => {
            parser.expect_keyword_is(K::SET)?;
            Action::Update { assignments: assignments(parser)?, filter: condition(parser, K::WHERE)? }
        }
        K::DELETE => Action::Delete { filter: condition(parser, K::WHERE)? },
        K::TRUNCATE => Action::Delete { filter: None },
        _ => Action::Merge(Box::new(merge(parser)?)),
    };
    Ok(Some(Write { name, alias, action }))
}

fn alias(parser: &mut Parser) -> Parsed<Option<Ident>> {
    let is_bare = matches!(&parser.peek_token_ref().token, Token::Word(word) if ![K::SET, K::WHERE, K::USING].contains(&word.keyword));
    (parser.parse_keyword(K::AS) || is_bare).then(|| parser.parse_identifier()).transpose()
}

fn condition(parser: &mut Parser, after: K) -> Parsed<Option<Expr>> {
    parser.parse_keyword(after).then(|| parser.parse_expr()).transpose()
}

fn assignments(parser: &mut Parser) -> Parsed<Vec<(ObjectName, Expr)>> {
    parser.parse_comma_separated(|parser| {
        let column = parser.parse_object_name(false)?;
        parser.expect_token(&Token::Eq)?;
        Ok((column, parser.parse_expr()?))
    })
}

fn insert(parser: &mut Parser, overwrites: bool) -> Parsed<Action> {
    if parser.peek_keyword(K::PARTITION) {
        return refuse("INSERT takes no PARTITION clause; give those values as columns, or use MERGE to replace rows");
    }
    let columns = parser.maybe_parse(|parser| bracketed(parser, name))?.unwrap_or_default();
    Ok(Action::Insert { columns, query: query(parser)?, overwrites })
}

fn merge(parser: &mut Parser) -> Parsed<Merge> {
    parser.expect_keyword_is(K::USING)?;
    let source = parser.parse_table_factor()?;
    parser.expect_keyword_is(K::ON)?;
    let (on, mut clauses) = (parser.parse_expr()?, Vec::<Clause>::new());
    while clauses.is_empty() || parser.peek_keyword(K::WHEN) {
        let next = clause(parser)?;
        if clauses.iter().any(|earlier| earlier.when == next.when && earlier.condition.is_none()) {
            return refuse("a WHEN clause follows one of its kind that has no condition, so it could never apply");
        }
        clauses.push(next);
    }
    Ok(Merge { source, on, clauses })
}

fn clause(parser: &mut Parser) -> Parsed<Clause> {
    parser.expect_keyword_is(K::WHEN)?;
    let is_matched = !parser.parse_keyword(K::NOT);
    parser.expect_keyword_is(K::MATCHED)?;
    let when = match is_matched {
        true => When::Matched,
        false if parser.parse_keywords(&[K::BY, K::SOURCE]) => When::NotMatchedBySource,
        false => {
            _ = parser.parse_keywords(&[K::BY, K::TARGET]);
            When::NotMatched
        }
    };
    let condition = condition(parser, K::AND)?;
    parser.expect_keyword_is(K::THEN)?;
    let verbs: &[K] = if when == When::NotMatched { &[K::INSERT] } else { &[K::UPDATE, K::DELETE] };
    let change = match parser.expect_one_of_keywords(verbs)? {
        K::DELETE => Change::Delete,
        K::UPDATE => {
            parser.expect_keyword_is(K::SET)?;
            match when == When::Matched && parser.consume_token(&Token::Mul) {
                true => Change::FromSource,
                false => Change::Assign(assignments(parser)?),
            }
        }
        _ if parser.consume_token(&Token::Mul) => Change::FromSource,
        _ => inserted_values(parser)?,
    };
    Ok(Clause { when, condition, change })
}

fn inserted_values(parser: &mut Parser) -> Parsed<Change> {
    if parser.parse_keyword(K::VALUES) {
        return bracketed(parser, |parser| parser.parse_expr()).map(Change::Values);
    }
    let columns = bracketed(parser, |parser| parser.parse_object_name(false))?;
    parser.expect_keyword_is(K::VALUES)?;
    let values = bracketed(parser, |parser| parser.parse_expr())?;
    if columns.len() != values.len() {
        return refuse(format!("INSERT names {} columns and gives {} values", columns.len(), values.len()));
    }
    Ok(Change::Assign(columns.into_iter().zip(values).collect()))
}
