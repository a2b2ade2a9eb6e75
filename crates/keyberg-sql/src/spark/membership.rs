//! IN and EXISTS with a subquery.
//!
//! `x IN (subquery)` is NULL when nothing matches and a NULL might have. DataFusion's joins make it false.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, exists, lit, scalar_subquery, when,
};

/// A filter treats NULL and false alike, so there an IN under only AND and OR stays one join.
pub(super) fn in_filter(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_down(|part| {
        let whole = match part {
            Expr::BinaryExpr(ref binary) if binary.op.is_logic_operator() => return Ok(Transformed::no(part)),
            Expr::InSubquery(test) if !test.negated && correlated_aggregate(&test.subquery).is_none() => {
                Expr::InSubquery(named(test)?).map_children(in_value)?
            }
            _ => in_value(part)?,
        };
        Ok(Transformed { tnr: TreeNodeRecursion::Jump, ..whole })
    })
}

pub(super) fn in_value(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_up(|part| match part {
        Expr::InSubquery(test) => with_nulls(test).map(Transformed::yes),
        Expr::SetComparison(comparison) => with_nulls(as_in(comparison)?).map(Transformed::yes),
        Expr::Exists(test) => exists_in_aggregate(test),
        // The simplifier would make an IN (subquery) of it.
        Expr::InList(mut test) if matches!(test.list.as_slice(), [Expr::ScalarSubquery(_)]) => {
            Ok(Transformed::yes(compared(*test.expr, test.list.remove(0), test.negated)))
        }
        other => Ok(Transformed::no(other)),
    })
}

fn compared(tested: Expr, only: Expr, negated: bool) -> Expr {
    if negated { tested.not_eq(only) } else { tested.eq(only) }
}

/// The aggregate without GROUP BY that a subquery takes for each outer row, and its HAVING.
///
/// It has a value even for no rows, as a count's 0. DataFusion keeps that only in a scalar subquery.
fn correlated_aggregate(subquery: &Subquery) -> Option<(&LogicalPlan, Option<&Expr>)> {
    let mut rows = subquery.subquery.as_ref();
    while let LogicalPlan::Projection(projection) = rows {
        rows = &projection.input;
    }
    let (rows, having) = match rows {
        LogicalPlan::Filter(filter) => (filter.input.as_ref(), Some(&filter.predicate)),
        _ => (rows, None),
    };
    let is_one_row = matches!(rows, LogicalPlan::Aggregate(all) if all.group_expr.is_empty());
    (is_one_row && !subquery.outer_ref_columns.is_empty()).then_some((rows, having))
}

fn exists_in_aggregate(test: Exists) -> Result<Transformed<Expr>> {
    let has_row = match correlated_aggregate(&test.subquery) {
        None => return Ok(Transformed::no(Expr::Exists(test))),
        Some((_, None)) => lit(true),
        Some((rows, Some(having))) => {
            let passes = LogicalPlanBuilder::from(rows.clone()).project([having.clone().alias("_keyberg_having")])?;
            scalar_subquery(Arc::new(passes.build()?)).is_true()
        }
    };
    Ok(Transformed::yes(if test.negated { !has_row } else { has_row }))
}

fn as_in(comparison: SetComparison) -> Result<InSubquery> {
    let SetComparison { expr, subquery, op, quantifier } = comparison;
    match (op, quantifier) {
        (Operator::Eq, SetQuantifier::Any) => Ok(InSubquery::new(expr, subquery, false)),
        (Operator::NotEq, SetQuantifier::All) => Ok(InSubquery::new(expr, subquery, true)),
        _ => not_impl_err!("{op} {quantifier} (subquery); use EXISTS, or compare with the subquery's min or max"),
    }
}

/// Under OR or CASE, DataFusion fails on a subquery whose column belongs to no table, as `max(a)` does.
fn named(mut test: InSubquery) -> Result<InSubquery> {
    let rows = LogicalPlanBuilder::from(test.subquery.subquery);
    let value = Expr::Column(rows.schema().qualified_field(0).into());
    test.subquery.subquery = Arc::new(rows.project([value.alias("_keyberg_member")])?.build()?);
    Ok(test)
}

fn with_nulls(test: InSubquery) -> Result<Expr> {
    match correlated_aggregate(&test.subquery) {
        Some((_, None)) => return Ok(compared(*test.expr, Expr::ScalarSubquery(test.subquery), test.negated)),
        Some(_) => return not_impl_err!("IN (a correlated subquery with HAVING and no GROUP BY); use EXISTS"),
        None => {}
    }
    let InSubquery { expr: tested, subquery, negated } = named(test)?;
    let rows = LogicalPlanBuilder::from(subquery.subquery.clone());
    let value = Expr::Column(rows.schema().qualified_field(0).into());
    let any = |rows: LogicalPlanBuilder| rows.limit(0, Some(1))?.build().map(|first| exists(Arc::new(first)));
    let has_null = any(rows.clone().filter(value.is_null())?)?;
    let is_unknown = has_null.or(tested.clone().is_null().and(any(rows)?));
    let has_match = Expr::InSubquery(InSubquery::new(tested, subquery, false));
    when(has_match, lit(!negated)).when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(negated))
}
