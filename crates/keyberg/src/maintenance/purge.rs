//! `drop --purge`: a table leaves the catalog, and its files go too.

use keyberg_lookup::index::{self, is_segment_file};
use keyberg_table::catalog::Version;
use keyberg_table::metadata::Metadata;

use super::reach::{IfMissing, Reach, Removed, check_collectable};
use crate::{Dropped, Error, Job, Result, Table};

impl Table {
    /// Removes the table from the catalog, then deletes its index and the files that its metadata reaches.
    pub fn purge(&self) -> Job<Dropped> {
        self.job(|table, _| {
            let version = table.load()?;
            check_collectable(&version.metadata)?;
            table.refuse_twins(&version.metadata)?;
            let own = table.own_files(&version)?;
            table.warehouse.catalog.drop_table(table.name())?;
            own.delete(&version.storage).map_err(|error| error.context("the table is dropped, and files remain"))?;
            Ok(Dropped {
                table: table.name().to_string(),
                metadata_location: None,
                files_deleted: own.files.len() as u64,
            })
        })
    }

    fn refuse_twins(&self, metadata: &Metadata) -> Result<()> {
        let catalog = &self.warehouse.catalog;
        let others: Vec<_> = catalog.list()?.into_iter().filter(|name| name != self.name()).collect();
        // Tables that we may not read, or cannot, do not hold up the purge.
        let uuid = |name: &_| Ok(catalog.load(name, None).ok().flatten().map(|other| other.metadata.uuid()));
        let uuids = self.warehouse.storage.map_io(metadata.location(), &others, uuid)?;
        match uuids.iter().position(|&uuid| uuid == Some(metadata.uuid())) {
            Some(twin) => Err(Error::input(format!(
                "the same table is registered as {}, which needs its files; drop it without --purge",
                others[twin]
            ))),
            None => Ok(()),
        }
    }

    fn own_files(&self, version: &Version) -> Result<Removed> {
        let Version { metadata, storage, .. } = version;
        let mut reach = Reach::new(storage, &self.warehouse.cache);
        reach.add_snapshots(metadata, &metadata.snapshots().iter().collect::<Vec<_>>(), IfMissing::Skip)?;
        let index = storage.list(&index::folder(metadata))?;
        let segments = index.iter().map(|object| &object.location).filter(|location| is_segment_file(location));
        let versions = metadata.metadata_log().iter().map(|entry| &entry.metadata_file);
        segments.chain(versions).chain([&version.metadata_location]).for_each(|location| _ = reach.add(location, 0));
        Ok(Removed::new(reach.files.into_values()))
    }
}
