//! One bucket of an object store.

mod connect;
mod failure;
mod upload;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::sync::Semaphore;

pub(super) use connect::connect;
use failure::{conditional_failure, failure};

use super::backend::too_short;
use super::network::run;
use super::{Backend, Durability, Location, Object, Precondition, RangeReader, Sink, Tag, join};
use crate::{Error, Result};

/// Ranged reads in flight in this process. Each holds a socket.
static READS: Semaphore = Semaphore::const_new(64);

struct Bucket {
    store: Arc<dyn ObjectStore>,
    /// The same store with no retries: a retried conditional write would report its own success as a lost race.
    single_attempt: Arc<dyn ObjectStore>,
}

/// One object or folder, ready to move to the network threads.
#[derive(Clone)]
struct Target {
    store: Arc<dyn ObjectStore>,
    path: Path,
    location: Arc<str>,
    /// The entity tag of the first range that was read. An input file may be replaced at any time.
    first_tag: Arc<OnceLock<Option<String>>>,
}

impl Target {
    fn failed(&self, action: &'static str) -> impl Fn(object_store::Error) -> Error {
        move |cause| failure(action, &self.location, &cause)
    }

    async fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        let _turn = READS.acquire().await;
        let read = async {
            let reply = self.store.get_opts(&self.path, GetOptions::new().with_range(Some(range.clone()))).await?;
            Ok((reply.meta.e_tag.clone(), reply.bytes().await?))
        };
        match read.await {
            Ok((tag, _)) if *self.first_tag.get_or_init(|| tag.clone()) != tag => Err(Error::unavailable(format!(
                "{} changed while it was being read; run again once it is complete",
                self.location
            ))),
            Ok((_, bytes)) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Err(cause) if !failure::is_past_the_end(&cause) => Err(self.failed("read")(cause)),
            _ => Err(too_short(&self.location, &range)),
        }
    }
}

impl RangeReader for Target {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (target, ranges) = (self.clone(), ranges.to_vec());
        run(async move { future::try_join_all(ranges.into_iter().map(|range| target.read_range(range))).await })
    }
}

fn path_of(location: &str) -> Result<Path> {
    let Location::Remote { key, .. } = Location::parse(location) else {
        return Err(Error::input(format!("{location} is not in an object store")));
    };
    Path::parse(key).map_err(|cause| Error::input(format!("cannot use the location {location}")).because(cause))
}

impl Bucket {
    fn target(&self, location: &str) -> Result<Target> {
        Ok(Target {
            store: self.store.clone(),
            path: path_of(location)?,
            location: location.into(),
            first_tag: Arc::default(),
        })
    }
}

impl Backend for Bucket {
    fn read(&self, location: &str) -> Result<Bytes> {
        Ok(self.read_tagged(location)?.0)
    }

    fn open(&self, location: &str) -> Result<Arc<dyn RangeReader>> {
        Ok(Arc::new(self.target(location)?))
    }

    fn create(&self, location: &str, _durability: Durability) -> Result<Box<dyn Sink>> {
        Ok(Box::new(upload::Upload::new(self.target(location)?)))
    }

    fn list(&self, folder: &str) -> Result<Vec<Object>> {
        let target = self.target(folder)?;
        run(async move {
            let listed = target.store.list(Some(&target.path)).map_err(target.failed("list"));
            let inside = |object: object_store::ObjectMeta| {
                let rest = object.location.as_ref().strip_prefix(target.path.as_ref())?.trim_start_matches('/');
                let (size, modified) = (object.size, object.last_modified.into());
                (!rest.is_empty()).then(|| Object { location: join(&target.location, rest), size, modified })
            };
            listed.try_filter_map(|object| future::ok(inside(object))).try_collect().await
        })
    }

    fn delete(&self, locations: &[String]) -> Result<()> {
        let Some(first) = locations.first() else { return Ok(()) };
        let target = self.target(first)?;
        // MinIO answers a repeated key with a reply that the client cannot read.
        let paths = locations.iter().map(|location| path_of(location)).collect::<Result<BTreeSet<_>>>()?;
        run(async move {
            let mut deleted = target.store.delete_stream(stream::iter(paths).map(Ok).boxed());
            while let Some(result) = deleted.next().await {
                match result {
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                    Err(cause) => return Err(target.failed("delete files such as")(cause)),
                }
            }
            Ok(())
        })
    }

    fn size(&self, location: &str) -> Result<u64> {
        let target = self.target(location)?;
        run(async move { Ok(target.store.head(&target.path).await.map_err(target.failed("find"))?.size) })
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let target = self.target(folder)?;
        run(async move {
            let listed = target.store.list_with_delimiter(Some(&target.path)).await.map_err(target.failed("list"))?;
            Ok(listed.common_prefixes.iter().filter_map(Path::filename).map(str::to_owned).collect())
        })
    }

    fn read_tagged(&self, location: &str) -> Result<(Bytes, Tag)> {
        let target = self.target(location)?;
        run(async move {
            let reply = target.store.get(&target.path).await.map_err(target.failed("read"))?;
            let tag = Tag { e_tag: reply.meta.e_tag.clone(), version: reply.meta.version.clone() };
            Ok((reply.bytes().await.map_err(target.failed("read"))?, tag))
        })
    }

    fn put_if(&self, location: &str, bytes: Bytes, precondition: &Precondition) -> Result<Option<Tag>> {
        let target = Target { store: self.single_attempt.clone(), ..self.target(location)? };
        let mode = match precondition.clone() {
            Precondition::Absent => PutMode::Create,
            Precondition::Unchanged(Tag { e_tag, version }) => PutMode::Update(UpdateVersion { e_tag, version }),
        };
        run(async move {
            match target.store.put_opts(&target.path, bytes.into(), mode.into()).await {
                Ok(written) => Ok(Some(Tag { e_tag: written.e_tag, version: written.version })),
                Err(cause) => conditional_failure(&target.location, &cause).map_or(Ok(None), Err),
            }
        })
    }
}

/// The client's own `Debug` shows its configuration.
impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.store)
    }
}
