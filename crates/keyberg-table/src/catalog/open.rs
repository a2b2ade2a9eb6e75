//! Chooses the catalog for a warehouse.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::Catalog;
use super::hint::HintPointers;
use super::pointer::{PointerCatalog, Pointers};
use super::sql::SqlPointers;
use super::sqlite::{CATALOG_FILE, Sqlite};
use crate::storage::{Location, Storage, join};
use crate::{Error, Result};

/// The catalog at the URL `catalog`, or else the warehouse's own. Nothing is read or created until it is used.
pub fn open(warehouse: &str, catalog: Option<&str>, storage: &Storage) -> Result<Arc<dyn Catalog>> {
    let Some(url) = catalog else {
        let folder = absolute(warehouse)?;
        return if storage.is_remote(&folder) {
            with_pointers(HintPointers::new(folder, storage), warehouse, storage)
        } else {
            sqlite(&join(&folder, CATALOG_FILE), warehouse, storage)
        };
    };
    // JDBC and SQLAlchemy spell the same databases `jdbc:postgresql:` and `postgresql+psycopg2:`.
    let (scheme, rest) = url.trim_start_matches("jdbc:").split_once(':').unwrap_or_default();
    match scheme.split('+').next() {
        // As in SQLAlchemy, whose URLs PyIceberg takes, three slashes start a relative path and four an absolute one.
        Some("sqlite") => sqlite(rest.strip_prefix("///").unwrap_or(rest), warehouse, storage),
        #[cfg(feature = "postgres")]
        Some("postgres" | "postgresql") => {
            let database = super::postgres::Postgres::new(rest.trim_start_matches("//"))?;
            with_pointers(SqlPointers::new(database, storage), warehouse, storage)
        }
        #[cfg(not(feature = "postgres"))]
        Some("postgres" | "postgresql") => {
            Err(Error::unsupported("this catalog needs keyberg built with the `postgres` feature"))
        }
        #[cfg(feature = "rest")]
        Some("http" | "https") => Ok(Arc::new(super::rest::RestCatalog::new(url, warehouse, storage)?)),
        #[cfg(not(feature = "rest"))]
        Some("http" | "https") => Err(Error::unsupported("this catalog needs keyberg built with the `rest` feature")),
        _ => Err(Error::input("the catalog must be a sqlite:, postgresql://, http:// or https:// URL")),
    }
}

fn sqlite(path: &str, warehouse: &str, storage: &Storage) -> Result<Arc<dyn Catalog>> {
    if storage.is_remote(path) {
        return Err(Error::input("an SQLite catalog must be a local file"));
    }
    with_pointers(SqlPointers::new(Sqlite::new(absolute(path)?.into()), storage), warehouse, storage)
}

fn with_pointers(pointers: impl Pointers + 'static, warehouse: &str, storage: &Storage) -> Result<Arc<dyn Catalog>> {
    Ok(Arc::new(PointerCatalog::new(pointers, absolute(warehouse)?, storage)))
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
