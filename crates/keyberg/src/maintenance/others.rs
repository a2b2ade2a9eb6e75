//! Which of the catalog's other tables could need a table's files.

use keyberg_lookup::index;
use keyberg_table::catalog::{TableName, Version};
use keyberg_table::metadata::{Metadata, Snapshot};
use keyberg_table::storage::{Object, canonical, is_inside};

use super::reach::{IfMissing, Reach, file_name};
use crate::{Error, ErrorKind, Result, Table};

/// The catalog's other tables, as one table sees them.
pub(crate) struct Others<'a> {
    table: &'a Table,
    ours: &'a Metadata,
    names: Vec<TableName>,
}

impl<'a> Others<'a> {
    pub fn of(table: &'a Table, ours: &'a Metadata) -> Result<Self> {
        let names = table.warehouse.catalog.list()?.into_iter().filter(|name| name != table.name()).collect();
        Ok(Self { table, ours, names })
    }

    /// Another name of the same table. Tables that we may not read, or cannot, are passed over.
    pub fn twin(&self) -> Result<Option<&TableName>> {
        let warehouse = &self.table.warehouse;
        let found = warehouse.storage.map_io(self.ours.location(), &self.names, |name| {
            let other = warehouse.catalog.load(name, None).ok().flatten();
            Ok(other.is_some_and(|other| are_twins(self.ours, &other.metadata)))
        })?;
        Ok(self.names.iter().zip(found).find_map(|(name, is_twin)| is_twin.then_some(name)))
    }

    pub fn refuse_twin(&self) -> Result<()> {
        match self.twin()? {
            Some(twin) => Err(Error::input(format!(
                "the same table is registered as {twin}, which needs its files; `drop` one of them, without --purge"
            ))),
            None => Ok(()),
        }
    }

    /// Takes out of `files` those that another table needs, and returns a warning for each such table.
    pub fn spare(&self, files: &mut Vec<&Object>) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for name in &self.names {
            let before = files.len();
            self.spare_for(name, files)
                .map_err(|error| error.context(format!("cannot tell whether {name} has files in this folder")))?;
            if files.len() < before {
                warnings.push(left_alone(name));
            }
        }
        Ok(warnings)
    }

    fn spare_for(&self, name: &TableName, files: &mut Vec<&Object>) -> Result<()> {
        let other = Table::new(self.table.warehouse.clone(), name.clone());
        loop {
            let version = match other.warehouse.catalog.load(name, None) {
                Ok(Some(version)) => version,
                // One that cannot be parsed stops a vacuum only if its metadata file is in the folder.
                Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
                _ => return Ok(()),
            };
            match self.spare_at(&version, files) {
                Err(error) if other.has_expired_under(&version, &error) => {}
                done => return done,
            }
        }
    }

    fn spare_at(&self, other: &Version, files: &mut Vec<&Object>) -> Result<()> {
        let mut reach = Reach::new(&other.storage, &self.table.warehouse.cache);
        reach.add_table(&other.metadata_location, &other.metadata, IfMissing::Fail)?;
        let (needed, index) = (reach.names_through_links(), index::folder(&other.metadata));
        files.retain(|Object { location, .. }| {
            !needed.contains(file_name(location))
                && !is_inside(location, &index)
                && !is_in_nested_table(location, &other.metadata, self.ours)
        });
        Ok(())
    }
}

/// A copy whose paths were rewritten keeps the UUID, and shares no file.
fn are_twins(ours: &Metadata, theirs: &Metadata) -> bool {
    let list = |snapshot: &Snapshot| snapshot.details().ok().map(|details| canonical(&details.manifest_list));
    let is_shared = |snapshot: &Snapshot| ours.snapshot(snapshot.id()).is_some_and(|same| list(same) == list(snapshot));
    ours.uuid() == theirs.uuid()
        && (canonical(ours.location()) == canonical(theirs.location()) || theirs.snapshots().iter().any(is_shared))
}

/// Whether a file is in the folder of another table, and that folder lies within ours.
pub(super) fn is_in_nested_table(file: &str, other: &Metadata, ours: &Metadata) -> bool {
    is_inside(file, other.location()) && !is_inside(ours.location(), other.location())
}

pub(super) fn left_alone(table: impl std::fmt::Display) -> String {
    format!("the files of another table are left alone: {table}")
}
