//! EXPLAIN of a write: how it would find stored rows, and what it would read of them.

use std::sync::Arc;

use datafusion::physical_plan::displayable;
use keyberg::{Control, Result, Rows};
use keyberg_lookup::index::Index;

use super::on::On;
use super::program::{Pairing, Program};
use super::rows::Sides;
use super::rule::Rule;
use super::{read_source, search};
use crate::Session;
use crate::ddl::text_rows;
use crate::parse::Write;
use crate::plan::Planner;
use crate::scan::describe_pruning;

pub(crate) fn explain(session: &Session, statement: &Write) -> Result<Rows> {
    let (table, mut planner) = (session.table(&statement.name)?, Planner::new(session)?);
    let view = Arc::new(table.view_at(None, None)?);
    table.editable(&view)?;
    let program = Program::new(&mut planner, table.name(), &view, statement)?;
    let source = session.engine.physical(&planner.state, &program.source)?;
    let mut steps = vec![("source", displayable(source.as_ref()).indent(false).to_string())];
    if let Pairing::On(on) = &program.pairing {
        steps.push(("match", matching(&planner, &program, on)?));
    }
    if !program.matched.is_empty() {
        steps.push(("read of matched rows", fetched(&program)));
    }
    if !program.not_matched_by_source.is_empty() {
        let selection = program.target.table.select(&planner.state, &[program.by_source_filter()])?;
        steps.push(("not matched by source", describe_pruning(&selection.pruning)));
    }
    text_rows([
        ("plan_type", steps.iter().map(|(step, _)| Some(step)).collect()),
        ("plan", steps.iter().map(|(_, text)| Some(text)).collect()),
    ])
}

fn matching(planner: &Planner<'_>, program: &Program, on: &On) -> Result<String> {
    let table = &program.target.table;
    if let Some(keyed) = program.target.keyed().filter(|_| on.uses_key) {
        let (index, files) = (Index::load(&table.view, &keyed.identity)?, table.view.file_numbers());
        let covered = files.iter().filter(|&&file| index.covers(file)).count();
        return Ok(format!("by key; {} files: {covered} answered by the key index", files.len()));
    }
    // What is pruned depends on the source's values.
    let source = read_source(planner, program, table.budget, &Control::default())?;
    let selection = table.select(&planner.state, &search::filters(&Sides::new(program, &source), on)?)?;
    let how = if on.equalities.is_empty() { "every pair is tried" } else { "by scan" };
    Ok(format!("{how}; {}", describe_pruning(&selection.pruning)))
}

/// The columns that must come from data files.
fn fetched(program: &Program) -> String {
    let rest = match &program.pairing {
        Pairing::On(on) => on.rest.as_ref().map(|rest| rest.columns.clone()),
        _ => None,
    };
    let needed: Vec<usize> = program.matched.iter().flat_map(Rule::columns).chain(rest.into_iter().flatten()).collect();
    let is_fetched =
        |at: &usize| needed.contains(at) && program.key_equality(*at).is_none() && program.ranked(*at, &[]).is_none();
    let fields = program.target.columns.fields();
    let names: Vec<&str> = (0..fields.len()).filter(is_fetched).map(|at| fields[at].name.as_str()).collect();
    format!("columns [{}]", names.join(", "))
}
