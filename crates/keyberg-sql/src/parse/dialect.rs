//! Spark's spelling of SQL.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Word};

/// sqlparser's own Spark dialect lacks backslash escapes and time travel, and gives `DIV` the wrong precedence.
#[derive(Debug)]
struct Spark;

macro_rules! supported {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Spark {
    /// The parser grants its widest grammar to this one.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        parser.parse_keyword(Keyword::DIV).then(|| {
            let right = Box::new(parser.parse_subexpr(precedence)?);
            Ok(Expr::BinaryOp { left: Box::new(left.clone()), op: BinaryOperator::MyIntegerDivide, right })
        })
    }

    supported! {
        supports_string_literal_backslash_escape ignores_wildcard_escapes supports_nested_comments
        supports_filter_during_aggregation supports_group_by_expr supports_group_by_with_modifier
        supports_select_wildcard_except supports_struct_literal supports_long_type_as_bigint
        supports_values_as_table_factor supports_bang_not_operator supports_table_versioning
        supports_window_function_null_treatment_arg
    }
}

/// A parser at the start of `text`.
pub(super) fn parser(text: &str) -> Result<Parser<'static>, ParserError> {
    let mut tokens = Tokenizer::new(&Spark, text).tokenize_with_location()?;
    for token in &mut tokens {
        match &mut token.token {
            // Backticks keep a name from being a keyword, but do not make its letter case count.
            Token::Word(word @ Word { quote_style: Some(_), .. }) => word.quote_style = None,
            Token::DoubleQuotedString(text) => token.token = Token::SingleQuotedString(std::mem::take(text)),
            _ => {}
        }
    }
    Ok(Parser::new(&Spark).with_recursion_limit(200).with_tokens_with_locations(tokens))
}
