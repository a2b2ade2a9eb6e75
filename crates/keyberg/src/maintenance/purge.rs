//! `drop --purge`: a table leaves the catalog, and its files go too.

use keyberg_lookup::index::{self, is_segment_file};
use keyberg_table::catalog::Version;

use super::Others;
use super::reach::{IfMissing, Reach, Removed, check_collectable};
use crate::{Dropped, Job, Result, Table};

impl Table {
    /// Removes the table from the catalog, then deletes its index and the files that its metadata reaches.
    pub fn purge(&self) -> Job<Dropped> {
        self.job(|table, _| {
            let version = table.load()?;
            check_collectable(table, &version.metadata)?;
            Others::of(table, &version.metadata)?.refuse_twin()?;
            let mut reach = table.reach(&version)?;
            let warnings = Vec::from_iter(reach.spare_imports(&version.metadata));
            let own = Removed::new(reach.files.into_values());
            table.warehouse.catalog.drop_table(table.name())?;
            own.delete(&version.storage).map_err(|error| error.context("the table is dropped, and files remain"))?;
            Ok(Dropped {
                table: table.name().to_string(),
                metadata_location: None,
                files_deleted: own.files.len() as u64,
                warnings,
            })
        })
    }

    fn reach<'a>(&'a self, version: &'a Version) -> Result<Reach<'a>> {
        let Version { metadata, metadata_location, storage, .. } = version;
        let mut reach = Reach::new(storage, &self.warehouse.cache);
        reach.add_table(metadata_location, metadata, IfMissing::Skip)?;
        let index = storage.list(&index::folder(metadata))?;
        let segments = index.iter().map(|object| &object.location).filter(|location| is_segment_file(location));
        segments.for_each(|location| _ = reach.add(location, 0));
        Ok(reach)
    }
}
