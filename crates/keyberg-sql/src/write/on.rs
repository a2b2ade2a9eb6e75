//! A MERGE's ON clause, taken apart into equalities to search by and the rest.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use keyberg::Result;

use super::program::Program;
use crate::error::Ours;
use crate::formula::{Formula, columns_of};
use crate::spark::zeros::as_written;
use crate::types::{can_fingerprint, stored_type};

/// A value of the stored row equals a value of the source row.
#[derive(Clone)]
pub(super) struct Equality {
    pub stored: Formula,
    pub source: Formula,
    /// The stored column, if that side is just one, perhaps widened.
    pub column: Option<usize>,
    /// Whether it is `<=>`.
    pub nulls_match: bool,
    source_expr: Expr,
}

pub(super) struct On {
    /// With `uses_key`, one for each key column in order.
    pub equalities: Vec<Equality>,
    pub uses_key: bool,
    /// What a pair must meet besides having the same fingerprint.
    pub rest: Option<Formula>,
    /// The parts that are about the stored row alone.
    pub filters: Vec<Expr>,
}

impl On {
    pub fn new(state: &SessionState, program: &Program, on: &Expr) -> Result<Self> {
        let (parts, width) = (split_conjunction(on), program.target.columns.fields().len());
        let found = parts.iter().map(|part| equality(state, program, part)).collect::<Result<Vec<_>>>()?;
        let of_column =
            |&at: &usize| found.iter().position(|one| one.as_ref().is_some_and(|one| one.column == Some(at)));
        let keyed = program.target.keyed();
        let of_key: Option<Vec<usize>> = keyed.and_then(|keyed| keyed.identity.key.iter().map(of_column).collect());
        let uses_key = of_key.is_some();
        let searched = of_key.unwrap_or_else(|| (0..parts.len()).filter(|&part| found[part].is_some()).collect());
        // The index finds every spelling of a normalised key, and `=` only one.
        let is_exact = !uses_key || keyed.is_some_and(|keyed| keyed.identity.normalize.is_none());
        let rest =
            (0..parts.len()).filter(|part| !is_exact || !searched.contains(part)).map(|part| parts[part].clone());
        let is_filter =
            |part: &&Expr| columns_of(part, &program.both).is_ok_and(|all| all.iter().all(|&at| at < width));
        Ok(Self {
            equalities: searched.iter().filter_map(|&part| found[part].clone()).collect(),
            rest: conjunction(rest).map(|rest| Formula::new(state, &rest, &program.both)).transpose()?,
            filters: parts.iter().copied().filter(is_filter).cloned().collect(),
            uses_key,
        })
    }

    /// Whether a pair's stored column is known to equal this value of its source row.
    pub fn equates(&self, column: usize, value: &Expr) -> bool {
        let is_value = |expr: &Expr| expr == value || matches!(expr, Expr::Cast(cast) if *cast.expr == *value);
        self.equalities.iter().any(|one| one.column == Some(column) && is_value(&one.source_expr))
            && !value.column_refs().is_empty()
    }
}

/// The sides of `a = b`, `a <=> b` or `a = b OR (a IS NULL AND b IS NULL)`, and whether NULLs match.
fn sides(expr: &Expr) -> Option<(Expr, Expr, bool)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return None };
    let or_both_null = |equal, nulls: &Expr| {
        let (a, b, _) = sides(equal)?;
        let tests = split_conjunction(nulls);
        let is_tested = |side: &Expr| tests.iter().any(|test| matches!(test, Expr::IsNull(of) if **of == *side));
        (tests.len() == 2 && is_tested(&a) && is_tested(&b)).then_some((a, b, true))
    };
    match op {
        Operator::Eq => Some((as_written(left), as_written(right), false)),
        Operator::IsNotDistinctFrom => Some((as_written(left), as_written(right), true)),
        Operator::Or => or_both_null(left, right).or_else(|| or_both_null(right, left)),
        _ => None,
    }
}

fn equality(state: &SessionState, program: &Program, part: &Expr) -> Result<Option<Equality>> {
    let (both, width) = (&program.both, program.target.columns.fields().len());
    let Some((left, right, nulls_match)) = sides(part).filter(|_| !part.is_volatile()) else { return Ok(None) };
    if !can_fingerprint(&left.get_type(both).ours()?) {
        return Ok(None);
    }
    for (stored_expr, source_expr) in [(&left, &right), (&right, &left)] {
        let (stored, source) = (Formula::new(state, stored_expr, both)?, Formula::new(state, source_expr, both)?);
        if stored.columns.last().is_some_and(|&at| at < width) && source.columns.iter().all(|&at| at >= width) {
            let is_column = match stored_expr {
                Expr::Cast(cast) if cast.expr.try_as_col().is_some() => {
                    keeps_apart(&cast.expr.get_type(both).ours()?, &stored_expr.get_type(both).ours()?)
                }
                other => other.try_as_col().is_some(),
            };
            let column = is_column.then(|| stored.columns[0]);
            return Ok(Some(Equality { stored, source, column, nulls_match, source_expr: source_expr.clone() }));
        }
    }
    Ok(None)
}

/// Whether a cast leaves different values different.
fn keeps_apart(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, &stored_type(to)) {
        (Int32 | Int64, Int64 | Decimal128(_, 0..)) | (Float32, Float64) | (Date32, Timestamp(..)) => true,
        (Decimal128(_, from), Decimal128(_, to)) => from <= to,
        (Timestamp(TimeUnit::Microsecond, _), _) => {
            matches!(to, Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _))
        }
        (from, to) => from == to && !from.is_temporal(),
    }
}
