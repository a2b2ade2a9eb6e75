//! Iceberg's paths are absolute, so the catalog of a copied warehouse still points into the original.

use std::path::Path;

use super::pointer::Pointers;
use super::sql::SqlPointers;
use super::sqlite::{CATALOG_FILE, Sqlite};
use crate::metadata::Metadata;
use crate::storage::{Location, Storage, is_inside};
use crate::{Error, ErrorKind, Result};

/// Refuses a table that lies in a warehouse whose catalog lists it too, unless that catalog is `own_file`.
pub(super) fn check(metadata: &Metadata, own_file: Option<&Path>, storage: &Storage) -> Result<()> {
    let Location::Local(location) = Location::parse(metadata.location()) else { return Ok(()) };
    let own_file = own_file.and_then(|file| file.canonicalize().ok());
    for folder in Path::new(location).ancestors() {
        let Ok(file) = folder.join(CATALOG_FILE).canonicalize() else { continue };
        if own_file.as_ref() == Some(&file) {
            break;
        }
        if lists(&SqlPointers::new(Sqlite::new(file), storage), metadata, storage)? {
            return Err(Error::input(format!(
                "the table's files are in the warehouse {}, whose catalog lists it too, as after a warehouse is \
                 copied; change the table there, or `drop` it there, without --purge, to hand it over",
                folder.display()
            )));
        }
    }
    Ok(())
}

fn lists(pointers: &impl Pointers, metadata: &Metadata, storage: &Storage) -> Result<bool> {
    let names = match pointers.list() {
        // Another program's file of that name.
        Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(false),
        names => names?,
    };
    let is_near = |file: &str| is_inside(file, metadata.location()) || is_inside(file, &metadata.metadata_folder());
    for name in names {
        if let Some(pointer) = pointers.get(&name)?.filter(|pointer| is_near(&pointer.location))
            && Metadata::from_bytes(storage.read(&pointer.location)?)?.uuid() == metadata.uuid()
        {
            return Ok(true);
        }
    }
    Ok(false)
}
