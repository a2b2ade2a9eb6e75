//! Spark's expressions, as those of DataFusion that mean the same.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, TimezoneInfo, UnaryOperator, Value,
    visit_expressions_mut,
};
use keyberg::{Error, Result};

use crate::parse::expression;

/// Java's pattern letters, longest first, and chrono's.
const DATE_PATTERNS: [(&str, &str); 18] = [
    ("yyyy", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("d", "%-d"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("HH", "%H"),
    ("hh", "%I"),
    ("mm", "%M"),
    ("ss", "%S"),
    ("SSSSSS", "%6f"),
    ("SSS", "%3f"),
    ("a", "%p"),
    ("%", "%%"),
];

/// Rewrites one node, whose children have been rewritten.
pub(crate) fn rewrite(expr: &mut Expr) -> Result<()> {
    match expr {
        Expr::Cast { expr: inner, data_type: DataType::String(_) | DataType::Text | DataType::Varchar(_), .. } => {
            *expr = call("string()", [take(inner)])?;
        }
        Expr::Value(literal) => {
            if let Value::Number(digits, _) = &literal.value
                && digits.contains(['e', 'E'])
            {
                *expr = cast(text(digits), DataType::DoublePrecision);
            }
        }
        Expr::RLike { negated, expr: tested, pattern, .. } => {
            let matches = Box::new(call("regexp_like()", [take(tested), take(pattern)])?);
            *expr = if *negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: matches } } else { *matches };
        }
        Expr::Function(function) => {
            let name = function.name.to_string().to_ascii_lowercase();
            let mut arguments = arguments(expr);
            match (name.as_str(), arguments.as_mut_slice()) {
                ("current_timestamp" | "now", []) => *expr = timestamp(expression("now()")?),
                ("year" | "quarter" | "month" | "day" | "dayofmonth", [date]) => {
                    *expr = call(&format!("date_part('{}')", name.trim_end_matches("ofmonth")), [take(date)])?;
                }
                ("log", [number]) => *expr = call("ln()", [take(number)])?,
                ("regexp_replace", [tested, pattern, by]) => {
                    *expr = call("regexp_replace()", [take(tested), take(pattern), take(by), text("g")])?;
                }
                ("hash" | "xxhash64", columns) => columns.iter_mut().for_each(|column| narrow_integers(column)),
                ("date_add" | "date_sub" | "dateadd" | "add_months", [_, count]) => {
                    **count = cast(take(count), DataType::Int(None));
                }
                ("date_format" | "to_date" | "to_timestamp", [_, pattern]) => translate_pattern(pattern)?,
                _ => {}
            }
            if name == "to_timestamp" {
                *expr = timestamp(take(expr));
            }
        }
        _ => {}
    }
    Ok(())
}

fn text(value: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(value.into()))
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

fn cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, array: false, format: None }
}

/// DataFusion's own timestamps are in nanoseconds.
fn timestamp(expr: Expr) -> Expr {
    cast(expr, DataType::Timestamp(None, TimezoneInfo::None))
}

fn argument_list(call: &mut Expr) -> Option<&mut Vec<FunctionArg>> {
    let Expr::Function(function) = call else { return None };
    let FunctionArguments::List(list) = &mut function.args else { return None };
    Some(&mut list.args)
}

fn arguments(call: &mut Expr) -> Vec<&mut Expr> {
    let given = argument_list(call).into_iter().flatten().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    given.collect()
}

/// The call in `start`, with more arguments.
fn call(start: &str, more: impl IntoIterator<Item = Expr>) -> Result<Expr> {
    let mut call = expression(start)?;
    if let Some(list) = argument_list(&mut call) {
        list.extend(more.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))));
    }
    Ok(call)
}

/// To Spark `7` is an int, which hashes unlike DataFusion's long.
fn narrow_integers(argument: &mut Expr) {
    _ = visit_expressions_mut(argument, |expr| {
        if let Expr::Value(literal) = expr
            && matches!(&literal.value, Value::Number(digits, false) if digits.parse::<i32>().is_ok())
        {
            *expr = cast(take(expr), DataType::Int(None));
        }
        ControlFlow::<()>::Continue(())
    });
}

fn translate_pattern(pattern: &mut Expr) -> Result<()> {
    let unknown = || {
        Error::unsupported(format!(
            "the date pattern {pattern} is not text made of yyyy, MM, dd, HH, mm, ss and the like"
        ))
    };
    let Expr::Value(literal) = &*pattern else { return Err(unknown()) };
    let Value::SingleQuotedString(java) = &literal.value else { return Err(unknown()) };
    let mut translated = String::new();
    for (number, mut rest) in java.split('\'').enumerate() {
        while let Some(next) = rest.chars().next() {
            let is_quoted = number % 2 == 1 && next != '%';
            let (taken, ours) = match DATE_PATTERNS.iter().find(|(java, _)| !is_quoted && rest.starts_with(java)) {
                Some((java, chrono)) => (java.len(), *chrono),
                None if next.is_ascii_alphabetic() && !is_quoted => return Err(unknown()),
                None => (next.len_utf8(), &rest[..next.len_utf8()]),
            };
            translated += ours;
            rest = &rest[taken..];
        }
    }
    *pattern = text(&translated);
    Ok(())
}
