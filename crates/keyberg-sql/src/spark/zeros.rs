//! To Spark -0.0 equals 0.0, and to Arrow it is less. Adding 0.0 turns it into 0.0 and changes no other float.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlanBuilder, Operator, lit};

/// Has one comparison take both zeros as equal.
pub(super) fn as_equal(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let operands = |expr: Expr| expr.map_children(|operand| Ok(unsigned(operand, schema)));
    match expr {
        Expr::BinaryExpr(BinaryExpr { op: Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom, .. })
        | Expr::BinaryExpr(BinaryExpr { op: Lt | LtEq | Gt | GtEq, .. })
        | Expr::Between(_)
        | Expr::InList(_) => operands(expr),
        Expr::InSubquery(test) => in_subquery(test)?.transform_data(operands),
        other => Ok(Transformed::no(other)),
    }
}

fn in_subquery(mut test: InSubquery) -> Result<Transformed<Expr>> {
    let rows = test.subquery.subquery.clone();
    let value = unsigned(Expr::Column(rows.schema().qualified_field(0).into()), rows.schema());
    if value.transformed {
        test.subquery.subquery = Arc::new(LogicalPlanBuilder::from(rows).project([value.data])?.build()?);
    }
    Ok(Transformed::new_transformed(Expr::InSubquery(test), value.transformed))
}

/// A value that is never -0.0.
pub(super) fn unsigned(value: Expr, schema: &DFSchema) -> Transformed<Expr> {
    match value.get_type(schema) {
        Ok(DataType::Float32) => Transformed::yes(value + lit(0f32)),
        Ok(DataType::Float64) => Transformed::yes(value + lit(0f64)),
        _ => Transformed::no(value),
    }
}

/// An operand as it was written, for a search by fingerprint, which takes both zeros as equal by itself.
pub(crate) fn as_written(operand: &Expr) -> Expr {
    match operand {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus, right })
            if [lit(0f32), lit(0f64)].contains(right.as_ref()) =>
        {
            left.as_ref().clone()
        }
        Expr::Cast(cast) if cast.field.data_type().is_floating() => {
            Expr::Cast(Cast { expr: Box::new(as_written(&cast.expr)), field: cast.field.clone() })
        }
        other => other.clone(),
    }
}
