//! Finds the backend for a location.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::local::Local;
use super::options::Options;
use super::{Backend, Location};
use crate::{Error, Result};

type Wrap = Arc<dyn Fn(Arc<dyn Backend>) -> Arc<dyn Backend> + Send + Sync>;

/// The local backend, and one for each bucket used so far.
pub(super) struct Router {
    pub(super) options: Options,
    pub(super) wrap: Wrap,
    local: Arc<dyn Backend>,
    buckets: Mutex<HashMap<String, Arc<dyn Backend>>>,
}

impl Router {
    pub(super) fn new(options: Options, wrap: Wrap) -> Self {
        Self { options, local: wrap(Arc::new(Local)), wrap, buckets: Mutex::default() }
    }

    pub(super) fn backend(&self, location: &str) -> Result<Arc<dyn Backend>> {
        let Location::Remote { scheme, bucket, .. } = Location::parse(location) else { return Ok(self.local.clone()) };
        let (mut buckets, url) = (self.buckets.lock(), format!("{scheme}://{bucket}"));
        if let Some(backend) = buckets.get(&url) {
            return Ok(backend.clone());
        }
        #[cfg(feature = "cloud")]
        let connected = super::cloud::connect(scheme, bucket, &self.options)?;
        #[cfg(not(feature = "cloud"))]
        let connected = None;
        let backend = (self.wrap)(connected.ok_or_else(|| no_client(scheme))?);
        Ok(buckets.entry(url).or_insert(backend).clone())
    }
}

fn no_client(scheme: &str) -> Error {
    let feature = match scheme {
        "s3" => "s3",
        "gs" => "gcs",
        "abfss" => "azure",
        _ => return Error::unsupported(format!("keyberg cannot reach {scheme}:// locations: use a path or s3://")),
    };
    Error::unsupported(format!("{scheme}:// locations need keyberg built with the `{feature}` feature"))
}
