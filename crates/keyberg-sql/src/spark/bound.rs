//! Rewrites the expressions of a plan, once their columns and types are known.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::{coercion, membership, zeros};

pub(crate) fn in_plan(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut has_changed = false;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let with_nulls = match node {
            LogicalPlan::Filter(_) => membership::in_filter,
            _ => membership::in_value,
        };
        let node = keeping_names(node, |expr| in_expr(expr, &schema)?.transform_data(with_nulls))?;
        has_changed |= node.transformed;
        if has_changed { node.data.recompute_schema().map(Transformed::yes) } else { Ok(node) }
    });
    rewritten.map(|plan| plan.data)
}

pub(crate) fn in_expr(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_up(|part| zeros::as_equal(part, schema)?.transform_data(|part| coercion::coerce(part, schema)))
}

/// Rewrites the expressions of one node, whose columns keep their names.
pub(super) fn keeping_names(
    node: LogicalPlan,
    rewrite: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(named),
        _ => named(expr),
    })
}
