//! `x IN (subquery)` is NULL when nothing matches and a NULL might have. DataFusion's joins make it false.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, exists, lit, when};

/// A filter treats NULL and false alike, so there an IN under only AND and OR stays one join.
pub(super) fn in_filter(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_down(|part| {
        let whole = match part {
            Expr::BinaryExpr(ref binary) if binary.op.is_logic_operator() => return Ok(Transformed::no(part)),
            Expr::InSubquery(test) if !test.negated && !is_one_value_a_row(&test.subquery) => {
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
        Expr::Exists(test) if is_one_value_a_row(&test.subquery) => Ok(Transformed::yes(lit(!test.negated))),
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

/// Whether the subquery is an aggregate for each outer row. A join would lose its value for no rows, as a count's 0.
fn is_one_value_a_row(subquery: &Subquery) -> bool {
    let mut rows = subquery.subquery.as_ref();
    while let LogicalPlan::Projection(projection) = rows {
        rows = &projection.input;
    }
    !subquery.outer_ref_columns.is_empty() && matches!(rows, LogicalPlan::Aggregate(all) if all.group_expr.is_empty())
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
    if is_one_value_a_row(&test.subquery) {
        return Ok(compared(*test.expr, Expr::ScalarSubquery(test.subquery), test.negated));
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
