//! A write, bound to one snapshot of its table.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Query, SelectItem};
use keyberg::{Error, Result, TableName};
use keyberg_table::View;

use super::on::On;
use super::rule::{Rule, RuleBuilder};
use super::subquery::{bind, bind_condition};
use super::target::Target;
use crate::error::Ours;
use crate::parse::{Action, Change, Clause, Merge, When, Write, select};
use crate::plan::{Planner, relation};
use crate::scan::ADDRESS;

pub(super) enum Pairing {
    /// No source row has a stored row.
    None,
    /// The source's first column is the address of its stored row.
    ByAddress,
    On(Box<On>),
}

pub(super) struct Program {
    pub target: Target,
    pub source: LogicalPlan,
    /// The target's columns, then the source's. Every formula is bound to it.
    pub both: DFSchema,
    pub pairing: Pairing,
    pub matched: Vec<Rule>,
    pub not_matched: Vec<Rule>,
    pub not_matched_by_source: Vec<Rule>,
}

impl Program {
    pub fn new(planner: &mut Planner<'_>, name: &TableName, view: &Arc<View>, statement: &Write) -> Result<Self> {
        let target = Target::new(planner, name, view, statement)?;
        match &statement.action {
            Action::Insert { columns, query, overwrites } => Self::insert(planner, target, columns, query, *overwrites),
            Action::Update { assignments, filter } => Self::by_address(planner, target, assignments, filter),
            Action::Delete { filter } => Self::by_address(planner, target, &[], filter),
            Action::Merge(merge) => Self::merge(planner, target, merge),
        }
    }

    fn without_rules(target: Target, source: LogicalPlan, pairing: Pairing) -> Result<Self> {
        let both = target.schema.join(source.schema()).ours()?;
        let (matched, not_matched, not_matched_by_source) = Default::default();
        Ok(Self { target, source, both, pairing, matched, not_matched, not_matched_by_source })
    }

    /// The source's columns, by position.
    fn source_columns(&self) -> impl Iterator<Item = Expr> + use<> {
        self.source.schema().columns().into_iter().map(Expr::Column)
    }

    fn insert(
        planner: &mut Planner<'_>,
        target: Target,
        named: &[String],
        query: &Query,
        overwrites: bool,
    ) -> Result<Self> {
        let source = numbered(planner.inserted(query.clone())?)?;
        let positions = match (named.len(), source.schema().fields().len()) {
            (0, values) => target.in_order(values)?,
            (names, values) if names == values => {
                named.iter().map(|name| target.position(name)).collect::<Result<_>>()?
            }
            (names, values) => {
                return Err(Error::input(format!("INSERT names {names} columns and gives {values} values")));
            }
        };
        let mut program = Self::without_rules(target, source, Pairing::None)?;
        let rules = RuleBuilder { state: &planner.state, program: &program };
        let insert = rules.insert(None, positions.into_iter().zip(program.source_columns()).collect())?;
        let delete = overwrites.then(|| rules.delete(None)).transpose()?;
        (program.not_matched, program.not_matched_by_source) = (vec![insert], delete.into_iter().collect());
        Ok(program)
    }

    /// UPDATE, or without assignments DELETE. As a query finds the rows, conditions and values may have subqueries.
    fn by_address(
        planner: &mut Planner<'_>,
        target: Target,
        assignments: &[(ObjectName, ast::Expr)],
        filter: &Option<ast::Expr>,
    ) -> Result<Self> {
        let positions = assignments.iter().map(|(column, _)| target.assigned(column)).collect::<Result<Vec<_>>>()?;
        planner.register(ADDRESS, Arc::new(target.table.with_addresses()))?;
        let values = [ast::Expr::Identifier(Ident::new(ADDRESS))].into_iter();
        let items = values.chain(assignments.iter().map(|(_, value)| value.clone())).enumerate();
        let items =
            items.map(|(at, expr)| SelectItem::ExprWithAlias { expr, alias: Ident::new(format!("{ADDRESS}{at}")) });
        let query = select(items.collect(), relation(ADDRESS, &target.alias), filter.clone())?;
        let source = planner.query(query)?;
        if source.inputs().iter().any(|input| matches!(input, LogicalPlan::Unnest(_))) {
            return Err(Error::input("SET takes one value for each row, and unnest gives several"));
        }
        let mut program = Self::without_rules(target, source, Pairing::ByAddress)?;
        let rules = RuleBuilder { state: &planner.state, program: &program };
        let rule = match assignments {
            [] => rules.delete(None),
            _ => rules.update(None, positions.into_iter().zip(program.source_columns().skip(1)).collect()),
        };
        program.matched = vec![rule?];
        Ok(program)
    }

    fn merge(planner: &mut Planner<'_>, target: Target, merge: &Merge) -> Result<Self> {
        let mut source = planner.query(select(Vec::new(), merge.source.clone(), None)?)?;
        if source.schema().iter().any(|(qualifier, _)| qualifier.is_none()) {
            source = LogicalPlanBuilder::from(source).alias("_source").and_then(LogicalPlanBuilder::build).ours()?;
        }
        if source.schema().iter().any(|(qualifier, _)| qualifier.is_some_and(|name| name.table() == target.alias)) {
            return Err(Error::input(format!(
                "the table and the source are both called {}; give one an alias",
                target.alias
            )));
        }
        let mut program = Self::without_rules(target, source, Pairing::None)?;
        let on = bind_condition(planner, &merge.on, &program.both)?;
        program.pairing = Pairing::On(Box::new(On::new(&planner.state, &program, &on)?));
        for clause in &merge.clauses {
            let rule = program.rule(planner, clause)?;
            match clause.when {
                When::Matched => program.matched.push(rule),
                When::NotMatched => program.not_matched.push(rule),
                When::NotMatchedBySource => program.not_matched_by_source.push(rule),
            }
        }
        Ok(program)
    }

    fn rule(&self, planner: &mut Planner<'_>, clause: &Clause) -> Result<Rule> {
        let scope = match clause.when {
            When::Matched => &self.both,
            When::NotMatched => self.source.schema(),
            When::NotMatchedBySource => &self.target.schema,
        };
        let condition = clause.condition.as_ref().map(|expr| bind_condition(planner, expr, scope)).transpose()?;
        let mut value = |expr| bind(planner, expr, scope);
        let values: Result<Vec<_>> = match &clause.change {
            Change::Delete => return RuleBuilder { state: &planner.state, program: self }.delete(condition),
            Change::FromSource => self.by_name(),
            Change::Assign(all) => all.iter().map(|(to, expr)| Ok((self.target.assigned(to)?, value(expr)?))).collect(),
            Change::Values(all) => {
                self.target.in_order(all.len())?.into_iter().zip(all).map(|(at, expr)| Ok((at, value(expr)?))).collect()
            }
        };
        let rules = RuleBuilder { state: &planner.state, program: self };
        match clause.when {
            When::NotMatched => rules.insert(condition, values?),
            _ => rules.update(condition, values?),
        }
    }

    /// What `*` assigns: each column from the source's of that name. Hash columns may be absent; audit times are ours.
    fn by_name(&self) -> Result<Vec<(usize, Expr)>> {
        let (source, keyed, mut values) = (self.source.schema().columns(), self.target.keyed(), Vec::new());
        for at in self.target.positions(false) {
            let name = self.target.schema.field(at).name();
            match source.iter().find(|column| column.name == *name) {
                _ if keyed.and_then(|keyed| keyed.audit).is_some_and(|audit| audit.contains(&at)) => {}
                Some(column) => values.push((at, Expr::Column(column.clone()))),
                None if keyed.is_some_and(|keyed| keyed.filled.contains(&at) || keyed.soft_delete == Some(at)) => {}
                None => {
                    return Err(Error::input(format!(
                        "the source has no column {name}, which * needs; add it, or name the columns to set"
                    )));
                }
            }
        }
        Ok(values)
    }

    /// What a stored row must meet for a NOT MATCHED BY SOURCE rule to apply to it.
    pub fn by_source_filter(&self) -> Expr {
        let conditions =
            self.not_matched_by_source.iter().map(|rule| rule.condition.as_ref().map(|(expr, _)| expr.clone()));
        conditions.collect::<Option<Vec<_>>>().and_then(disjunction).unwrap_or_else(|| lit(true))
    }
}

/// A query's columns under names that cannot clash with the target's.
fn numbered(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().columns().into_iter().enumerate();
    let columns = columns.map(|(at, column)| Expr::Column(column).alias(format!("{ADDRESS}{at}")));
    LogicalPlanBuilder::from(plan).project(columns).and_then(LogicalPlanBuilder::build).ours()
}
