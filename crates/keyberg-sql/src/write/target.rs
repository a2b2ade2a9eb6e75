//! The table that a statement writes, and which of its columns the statement means.

use std::sync::Arc;

use datafusion::common::{DFSchema, TableReference};
use datafusion::sql::sqlparser::ast::ObjectName;
use keyberg::definition::Keyed;
use keyberg::schema::list_names;
use keyberg::{Error, Result, TableName};
use keyberg_table::{Columns, View};

use crate::error::Ours;
use crate::parse::{Write, name_parts};
use crate::plan::Planner;
use crate::scan::TableSource;

pub(super) struct Target {
    pub table: TableSource,
    /// What its data files hold.
    pub columns: Columns,
    /// Those columns, under the name that the statement gives the table.
    pub schema: DFSchema,
    name: String,
    pub alias: String,
}

impl Target {
    /// Also has the statement's queries read the table at this snapshot.
    pub fn new(planner: &mut Planner<'_>, name: &TableName, view: &Arc<View>, statement: &Write) -> Result<Self> {
        planner.views.push((name.clone(), view.clone()));
        let table = planner.table_source(&statement.name, &name.to_string(), view.clone(), false)?;
        let alias = statement.alias.as_ref().map(|alias| alias.value.clone());
        let alias = alias.or_else(|| name_parts(&statement.name).pop()).unwrap_or_default().to_ascii_lowercase();
        let columns = Columns::stored(view.metadata())?;
        planner.written = table.columns.arrow().fields().clone();
        let schema = planner.spellings.learn(columns.arrow());
        let schema = DFSchema::try_from_qualified_schema(TableReference::bare(alias.as_str()), &schema).ours()?;
        Ok(Self { table, columns, schema, name: name.to_string(), alias })
    }

    pub fn keyed(&self) -> Option<&Keyed> {
        self.table.keyed.as_deref()
    }

    /// The positions of the table's own columns; with `is_given`, of those that keyberg does not fill.
    pub fn positions(&self, is_given: bool) -> Vec<usize> {
        let is_filled = |at: &usize| is_given && self.keyed().is_some_and(|keyed| keyed.filled.contains(at));
        (0..self.table.columns.fields().len()).filter(|at| !is_filled(at)).collect()
    }

    fn names(&self, positions: &[usize]) -> String {
        list_names(&positions.iter().map(|&at| &self.columns.fields()[at].name).collect::<Vec<_>>())
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        let fields = self.table.columns.fields();
        let exact = fields.iter().position(|field| field.name == name);
        exact.or_else(|| fields.iter().position(|field| field.name.eq_ignore_ascii_case(name))).ok_or_else(|| {
            Error::input(format!("{} has no column {name}; it has {}", self.name, self.names(&self.positions(false))))
        })
    }

    /// The column that `amount` or `target.amount` assigns to.
    pub fn assigned(&self, column: &ObjectName) -> Result<usize> {
        match name_parts(column).as_slice() {
            [name] => self.position(name),
            [.., table, name] if table.eq_ignore_ascii_case(&self.alias) => self.position(name),
            _ => {
                Err(Error::input(format!("cannot assign to {column}: only whole columns of {} can be set", self.alias)))
            }
        }
    }

    /// The columns that `count` values without names are for.
    pub fn in_order(&self, count: usize) -> Result<Vec<usize>> {
        let given = self.positions(true);
        let wrong = Error::input(format!(
            "INSERT gives {count} values, and {} takes {}: {}",
            self.name,
            given.len(),
            self.names(&given)
        ));
        [given, self.positions(false)].into_iter().find(|positions| positions.len() == count).ok_or(wrong)
    }
}
