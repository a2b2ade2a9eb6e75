//! VALUES and set operations, where DataFusion would give other rows than were asked for.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::sqlparser::ast::{
    self, Expr, Query, SetExpr, SetOperator, SetQuantifier, Value, Values, VisitMut, VisitorMut,
};
use keyberg::{Error, Result};

use crate::formula::resolve;
use crate::spark;

/// What becomes of a query's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    /// Each value is cast to the type of a table's column.
    Insert,
}

pub(super) fn rewrite(state: &SessionState, query: &mut Query, purpose: Purpose) -> Result<()> {
    let purpose = if matches!(*query.body, SetExpr::Values(_)) { purpose } else { Purpose::Read };
    query.visit(&mut Sets { state, purpose }).break_value().map_or(Ok(()), Err)
}

struct Sets<'a> {
    state: &'a SessionState,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Text,
    Float,
    /// An integer or a decimal.
    Exact,
    Other,
}

impl VisitorMut for Sets<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.rewrite_body(&mut query.body).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl Sets<'_> {
    fn rewrite_body(&self, body: &mut SetExpr) -> Result<()> {
        let mut pending = vec![body];
        while let Some(set) = pending.pop() {
            match set {
                SetExpr::SetOperation { op, set_quantifier: SetQuantifier::All, .. } if *op != SetOperator::Union => {
                    return Err(Error::unsupported(format!(
                        "{op} ALL is not supported; use {op}, and to count repeats select \
                         row_number() OVER (PARTITION BY every column) on both sides"
                    )));
                }
                SetExpr::SetOperation { left, right, .. } => pending.extend([&mut **left, &mut **right]),
                SetExpr::Values(values) if values.rows.len() > 1 => self.unify(values)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Gives each column one type. DataFusion would make a number of `'007'`, and a decimal of `1e-20`.
    fn unify(&self, values: &mut Values) -> Result<()> {
        for at in 0..values.rows[0].content.len() {
            let column = values.rows.iter_mut().filter_map(|row| row.content.get_mut(at));
            let column: Vec<(Kind, &mut Expr)> = column.map(|value| (self.kind_of(value), value)).collect();
            let has = |wanted| column.iter().any(|(kind, _)| *kind == wanted);
            let mixes_numbers = has(Kind::Float) && has(Kind::Exact);
            // Text holds every number exactly, until the table's column gives it a type.
            let is_text = has(Kind::Text) || (mixes_numbers && self.purpose == Purpose::Insert);
            for (kind, value) in column {
                match kind {
                    Kind::Float | Kind::Exact if is_text => spark::convert(value, ast::DataType::Text)?,
                    Kind::Exact if mixes_numbers => spark::convert(value, ast::DataType::DoublePrecision)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// A value that cannot be planned is left for the planner to report.
    fn kind_of(&self, value: &Expr) -> Kind {
        if let Expr::Value(literal) = value {
            return match literal.value {
                Value::Number(..) => Kind::Exact,
                Value::SingleQuotedString(_) => Kind::Text,
                _ => Kind::Other,
            };
        }
        let no_columns = DFSchema::empty();
        match resolve(self.state, value.clone(), &no_columns).ok().and_then(|bound| bound.get_type(&no_columns).ok()) {
            Some(DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View) => Kind::Text,
            Some(number) if number.is_floating() => Kind::Float,
            Some(number) if number.is_numeric() => Kind::Exact,
            _ => Kind::Other,
        }
    }
}
