//! Chooses the catalog for a warehouse.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::Catalog;
use super::pointer::PointerCatalog;
use super::sql::SqlPointers;
use super::sqlite::Sqlite;
use crate::storage::{Location, Storage, join};
use crate::{Error, Result};

/// The catalog at the URL `catalog`, or else the warehouse's own. Nothing is read or created until it is used.
pub fn open(warehouse: &str, catalog: Option<&str>, storage: &Storage) -> Result<Arc<dyn Catalog>> {
    let folder = absolute(warehouse)?;
    let database = match catalog {
        None => join(&folder, "catalog.db"),
        Some(url) => {
            absolute(sqlite_path(url).ok_or_else(|| Error::input("the catalog URL must start with sqlite:"))?)?
        }
    };
    let pointers = SqlPointers::new(Sqlite::new(database.into()), storage);
    Ok(Arc::new(PointerCatalog::new(pointers, folder, storage)))
}

/// As in SQLAlchemy, whose URLs PyIceberg takes, three slashes start a relative path and four an absolute one.
fn sqlite_path(url: &str) -> Option<&str> {
    url.strip_prefix("sqlite:///").or_else(|| url.strip_prefix("sqlite:")).filter(|path| !path.is_empty())
}

/// A location that means the same from any working folder.
pub(super) fn absolute(location: &str) -> Result<String> {
    let Location::Local(path) = Location::parse(location) else {
        return Ok(location.trim_end_matches('/').to_owned());
    };
    let resolved =
        resolve(Path::new(path)).map_err(|cause| Error::input(format!("bad path {path:?}")).because(cause))?;
    resolved.into_os_string().into_string().map_err(|path| Error::input(format!("the path {path:?} is not UTF-8")))
}

/// Removes `..`, which engines resolve in different ways.
fn resolve(path: &Path) -> std::io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        resolved.push(component);
        if component == Component::ParentDir {
            resolved = resolved.canonicalize()?;
        }
    }
    Ok(resolved)
}
