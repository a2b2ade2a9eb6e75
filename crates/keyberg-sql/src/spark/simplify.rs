//! DataFusion's simplifier, kept from merging IN lists.
//!
//! It treats two lists for one value as sets, which is wrong if the value or an item is NULL, or an item is no
//! constant. It does not look inside an alias, so each list is put in one while it runs.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyExpressions};
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

use super::bound::keeping_names;

const FENCE: &str = "_keyberg_list";

pub(crate) fn simplify(simplifier: &ExprSimplifier, expr: Expr) -> Result<Expr> {
    simplifier.simplify(fence(expr)?.data).and_then(unfence).data()
}

/// DataFusion's rules, with this simplifier in the place of its own.
pub(super) fn optimizer_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let (mut rules, fenced) = (Optimizer::new().rules, Arc::new(Fenced(SimplifyExpressions::new())));
    for rule in rules.iter_mut().filter(|rule| rule.name() == fenced.name()) {
        *rule = fenced.clone();
    }
    rules
}

#[derive(Debug)]
struct Fenced(SimplifyExpressions);

impl OptimizerRule for Fenced {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, node: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if node.apply_expressions(|expr| Ok(stop_if(has_several_lists(expr)?)))? != TreeNodeRecursion::Stop {
            return self.0.rewrite(node, config);
        }
        let simplified = self.0.rewrite(keeping_names(node, fence)?.data, config)?.data;
        simplified.map_expressions(unfence).data().map(Transformed::yes)
    }
}

fn stop_if(is_found: bool) -> TreeNodeRecursion {
    if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue }
}

/// Whether it is an IN list, or an OR that the simplifier may rightly make one list of.
fn is_list(expr: &Expr) -> bool {
    let mut pending = match expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => vec![expr],
        other => return matches!(other, Expr::InList(_)),
    };
    while let Some(part) = pending.pop() {
        match part {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => pending.extend([&**left, &**right]),
            Expr::BinaryExpr(BinaryExpr { op: Operator::Eq, .. }) => {}
            Expr::InList(test) if !test.negated => {}
            _ => return false,
        }
    }
    true
}

fn has_several_lists(expr: &Expr) -> Result<bool> {
    let mut lists = 0;
    expr.apply(|part| {
        lists += usize::from(is_list(part));
        Ok(stop_if(lists > 1))
    })?;
    Ok(lists > 1)
}

fn fence(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_down(|part| match &part {
        Expr::BinaryExpr(binary) if binary.op.is_logic_operator() && !is_list(&part) => {
            part.map_children(fence_operand)
        }
        _ => Ok(Transformed::no(part)),
    })
}

fn fence_operand(operand: Expr) -> Result<Transformed<Expr>> {
    match &operand {
        Expr::Not(_) => operand.map_children(fence_operand),
        _ if is_list(&operand) => Ok(Transformed::yes(operand.alias(FENCE))),
        _ => Ok(Transformed::no(operand)),
    }
}

fn unfence(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_up(|part| match part {
        Expr::Alias(alias) if alias.name == FENCE => Ok(Transformed::yes(*alias.expr)),
        other => Ok(Transformed::no(other)),
    })
}
