//! Where a float meets a decimal, as in `coalesce(score, 0.0)`, Spark makes doubles of both. DataFusion would make
//! decimals, which lose small floats and cannot hold large ones.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, cast};

/// The functions whose arguments get a common type.
const UNIFYING: [&str; 8] = ["coalesce", "nvl", "nvl2", "nullif", "greatest", "least", "if", "pmod"];

pub(crate) fn in_plan(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut has_changed = false;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        let node = node.map_expressions(|expr| {
            let name = names.save(&expr);
            in_expr(expr, &schema).map(|expr| expr.update_data(|expr| name.restore(expr)))
        })?;
        has_changed |= node.transformed;
        if has_changed { node.data.recompute_schema().map(Transformed::yes) } else { Ok(node) }
    });
    rewritten.map(|plan| plan.data)
}

pub(crate) fn in_expr(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| {
        let unifies = match &expr {
            Expr::BinaryExpr(binary) if binary.op.is_logic_operator() => false,
            Expr::BinaryExpr(_) | Expr::Between(_) | Expr::InList(_) | Expr::Case(_) => true,
            Expr::ScalarFunction(function) => UNIFYING.contains(&function.name()),
            _ => false,
        };
        let is = |part: &Expr, test: fn(&DataType) -> bool| part.get_type(schema).is_ok_and(|kind| test(&kind));
        let mut has_float = false;
        expr.apply_children(|part| {
            has_float |= unifies && is(part, DataType::is_floating);
            Ok(TreeNodeRecursion::Continue)
        })?;
        expr.map_children(|part| match has_float && is(&part, DataType::is_decimal) {
            true => Ok(Transformed::yes(cast(part, DataType::Float64))),
            false => Ok(Transformed::no(part)),
        })
    })
}
