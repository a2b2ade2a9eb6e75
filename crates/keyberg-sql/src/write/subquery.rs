//! The expressions of a MERGE's ON and WHEN clauses. Their subqueries are run first, and become constants.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::sql::sqlparser::ast::{self, Ident, Query, VisitMut, VisitorMut};
use keyberg::{Error, Result};

use crate::error::Ours;
use crate::formula::{as_condition, resolve, settle};
use crate::plan::Planner;

/// The most values that the subquery of an IN may give.
const MOST_VALUES: usize = 100_000;

/// Binds an expression to the columns of `scope`.
pub(super) fn bind(planner: &mut Planner<'_>, expr: &ast::Expr, scope: &DFSchema) -> Result<Expr> {
    let (mut expr, mut answers) = (expr.clone(), Answers { planner, stand_ins: Vec::new(), values: HashMap::new() });
    expr.visit(&mut answers).break_value().map_or(Ok(()), Err)?;
    let Answers { planner, stand_ins, values } = answers;
    planner.spellings.rewrite(&mut expr)?;
    let stand_ins = DFSchema::try_from(Schema::new(stand_ins)).ours()?;
    let expr = resolve(&planner.state, expr, &scope.join(&stand_ins).ours()?)?;
    let expr = expr.transform_down(|part| Ok(answered(&part, &values).map_or(Transformed::no(part), Transformed::yes)));
    settle(&planner.state, expr.data().ours()?, scope)
}

/// Like [`bind`], for an expression that must be true or false.
pub(super) fn bind_condition(planner: &mut Planner<'_>, expr: &ast::Expr, scope: &DFSchema) -> Result<Expr> {
    as_condition(bind(planner, expr, scope)?, expr, scope)
}

/// What takes the place of a stand-in, or of an IN that lists one.
fn answered(expr: &Expr, values: &HashMap<String, Vec<ScalarValue>>) -> Option<Expr> {
    let answer = |part: &Expr| values.get(&part.try_as_col()?.name);
    let Expr::InList(test) = expr else { return answer(expr)?.first().cloned().map(lit) };
    let [only] = test.list.as_slice() else { return None };
    Some(match answer(only)?.as_slice() {
        // Not even NULL is in an empty list.
        [] => lit(test.negated),
        listed => test.expr.as_ref().clone().in_list(listed.iter().cloned().map(lit).collect(), test.negated),
    })
}

/// Runs each subquery, and leaves in its place a column of its type: SQL text has no literal for many values.
struct Answers<'a, 'p> {
    planner: &'a mut Planner<'p>,
    stand_ins: Vec<Field>,
    values: HashMap<String, Vec<ScalarValue>>,
}

impl VisitorMut for Answers<'_, '_> {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        self.replace(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl Answers<'_, '_> {
    fn replace(&mut self, expr: &mut ast::Expr) -> Result<()> {
        *expr = match &*expr {
            ast::Expr::Subquery(query) => self.only_value(query)?,
            ast::Expr::Exists { subquery, negated } => {
                ast::Expr::value(ast::Value::Boolean(self.has_rows(subquery)? != *negated))
            }
            ast::Expr::InSubquery { expr, subquery, negated } => {
                ast::Expr::InList { expr: expr.clone(), list: vec![self.all_values(subquery)?], negated: *negated }
            }
            _ => return Ok(()),
        };
        Ok(())
    }

    fn plan(&mut self, query: &Query) -> Result<LogicalPlan> {
        let plan = self.planner.query(query.clone());
        plan.map_err(|error| {
            error.context("in a subquery, which sees the rows of a MERGE only if it comes after USING")
        })
    }

    fn has_rows(&mut self, query: &Query) -> Result<bool> {
        let plan = self.plan(query)?;
        for batch in self.planner.run(&plan)?.blocking() {
            if batch?.num_rows() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn only_value(&mut self, query: &Query) -> Result<ast::Expr> {
        let mut only = None;
        let kind = self.for_each_value(query, |value| match only.replace(value) {
            Some(_) => {
                Err(Error::input(format!("the subquery ({query}) gives several rows where one value is needed")))
            }
            None => Ok(()),
        })?;
        let value = only.map_or_else(|| ScalarValue::try_from(&kind).ours(), Ok)?;
        Ok(self.stand_in(kind, vec![value]))
    }

    fn all_values(&mut self, query: &Query) -> Result<ast::Expr> {
        let mut distinct = HashSet::new();
        let kind = self.for_each_value(query, |value| {
            distinct.insert(value);
            match distinct.len() > MOST_VALUES {
                true => Err(Error::unsupported(format!(
                    "the subquery ({query}) gives over {MOST_VALUES} values; join it with the source, after USING"
                ))),
                false => Ok(()),
            }
        })?;
        Ok(self.stand_in(kind, distinct.into_iter().collect()))
    }

    /// Visits the values of a query's one column, and returns its type.
    fn for_each_value(&mut self, query: &Query, mut visit: impl FnMut(ScalarValue) -> Result<()>) -> Result<DataType> {
        let plan = self.plan(query)?;
        let [field] = plan.schema().fields().as_ref() else {
            return Err(Error::input(format!("the subquery ({query}) must select one column")));
        };
        for batch in self.planner.run(&plan)?.blocking() {
            let values = batch?.column(0).clone();
            (0..values.len()).try_for_each(|row| visit(ScalarValue::try_from_array(&values, row).ours()?))?;
        }
        Ok(field.data_type().clone())
    }

    fn stand_in(&mut self, kind: DataType, values: Vec<ScalarValue>) -> ast::Expr {
        let name = format!("_keyberg_subquery{}", self.stand_ins.len());
        self.stand_ins.push(Field::new(&name, kind, true));
        self.values.insert(name.clone(), values);
        ast::Expr::Identifier(Ident::new(name))
    }
}
