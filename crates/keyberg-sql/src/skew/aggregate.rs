//! Aggregates by key and salt, and then by key.

use datafusion::arrow::datatypes::DataType;
use datafusion::dataframe::DataFrame;
use datafusion::functions_aggregate::approx_distinct::approx_distinct_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::expr_fn::{avg, count, max, min, sum};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, col, lit};
use keyberg::Result;
use keyberg::skew::SaltPlan;

use super::phases::in_two_phases;
use super::salt::{column, key, salted};
use crate::error::Ours;

/// What an aggregate works out, from the column that it names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Function {
    /// `count(*)`.
    Rows,
    /// The values that are not NULL.
    Count(String),
    /// The sum.
    Sum(String),
    /// The least value.
    Min(String),
    /// The greatest value.
    Max(String),
    /// The sum of the sums over the sum of the counts.
    Avg(String),
    /// The distinct values, by merging sets.
    Distinct(String),
    /// About the distinct values, by merging HyperLogLog sketches.
    ApproxDistinct(String),
}

/// A column of the result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Aggregate {
    /// Its name.
    pub name: String,
    /// Its value.
    pub function: Function,
}

/// The rows of the plain GROUP BY on the plan's key: the key columns, and then the aggregates.
pub fn two_phase_aggregate(frame: DataFrame, plan: &SaltPlan, aggregates: &[Aggregate]) -> Result<DataFrame> {
    let key = key(&frame, plan)?;
    let mut phases = Phases { frame: &frame, first: Vec::new(), second: Vec::new() };
    let results = aggregates.iter().map(|one| Ok(phases.result(&one.function)?.alias(&one.name)));
    let shown = key.iter().cloned().map(Ok).chain(results).collect::<Result<Vec<_>>>()?;
    let Phases { first, second, .. } = phases;
    let by_salt = salted(frame, plan)?.aggregate([key.clone(), vec![col(SaltPlan::COLUMN)]].concat(), first).ours()?;
    by_salt.aggregate(key, second).and_then(|by_key| by_key.select(shown)).ours()
}

struct Phases<'a> {
    frame: &'a DataFrame,
    first: Vec<Expr>,
    second: Vec<Expr>,
}

impl Phases<'_> {
    /// Adds an aggregate to each phase, and returns the second's column.
    fn add(&mut self, partial: Expr, combine: impl FnOnce(Expr) -> Expr) -> Expr {
        let name = format!("_phase_{}", self.first.len());
        self.first.push(partial.alias(&name));
        self.second.push(combine(col(&name)).alias(&name));
        col(name)
    }

    fn result(&mut self, function: &Function) -> Result<Expr> {
        let frame = self.frame;
        let type_of = |expr: Expr| expr.get_type(frame.schema()).ours();
        Ok(match function {
            Function::Rows => self.add(count(lit(1)), sum),
            Function::Count(name) => self.add(count(column(frame, name)?), sum),
            Function::Min(name) => self.add(min(column(frame, name)?), min),
            Function::Max(name) => self.add(max(column(frame, name)?), max),
            Function::Sum(name) => cast(self.add(sum(column(frame, name)?), sum), type_of(sum(column(frame, name)?))?),
            Function::Avg(name) => {
                let (values, kind) = (column(frame, name)?, type_of(avg(column(frame, name)?))?);
                let summed =
                    if kind == DataType::Float64 { cast(values.clone(), DataType::Float64) } else { values.clone() };
                cast(self.add(sum(summed), sum) / self.add(count(values), sum), kind)
            }
            Function::Distinct(name) | Function::ApproxDistinct(name) => {
                let (values, is_exact) = (column(frame, name)?, matches!(function, Function::Distinct(_)));
                let whole = if is_exact { count_udaf() } else { approx_distinct_udaf() };
                let [partial, merge] = in_two_phases(whole, is_exact, type_of(values.clone())?).ours()?;
                self.add(partial.call(vec![values]), |states| merge.call(vec![states]))
            }
        })
    }
}
