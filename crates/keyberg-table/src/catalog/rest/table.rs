//! A table as the catalog describes it, and the storage credentials that come with it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::auth::renewal_time;
use super::client::{Client, Properties};
use crate::catalog::Version;
use crate::metadata::Metadata;
use crate::storage::options::{KeySource, Keys};
use crate::storage::{Storage, canonical};
use crate::{Error, Result};

/// How long keys that state no expiry are taken to last.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(15 * 60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Iceberg's name for a setting, and ours.
const SETTINGS: [(&str, &str); 3] =
    [("s3.endpoint", "aws_endpoint_url_s3"), ("client.region", "aws_region"), ("s3.region", "aws_region")];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct TableReply<'a> {
    metadata_location: Option<String>,
    #[serde(borrow)]
    metadata: &'a RawValue,
    config: Option<Properties>,
    storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Properties,
}

impl TableReply<'_> {
    /// The table, reached through `storage`.
    pub(super) fn version(&self, known: Option<&Version>, storage: Storage) -> Result<Version> {
        let metadata_location = self.metadata_location.clone().unwrap_or_default();
        let metadata = Arc::new(Metadata::parse(self.metadata.get().as_bytes())?);
        // Some servers number their metadata files, so a dropped table's location can come back.
        let same =
            |known: &&Version| known.metadata_location == metadata_location && known.metadata.uuid() == metadata.uuid();
        let metadata = known.filter(same).map(|known| known.metadata.clone()).unwrap_or(metadata);
        Ok(Version { metadata, metadata_location, storage, tag: None })
    }

    /// `storage` with what the catalog vends for the table at `url`, whose files are in `folder`.
    pub(super) fn storage(&self, client: &Arc<Client>, url: Url, folder: &str, storage: &Storage) -> Result<Storage> {
        let properties = self.properties(client, folder)?;
        let known =
            SETTINGS.iter().filter_map(|(theirs, ours)| Some(((*ours).to_owned(), properties.get(*theirs)?.clone())));
        let settings: Properties = known.collect();
        let keys = Lease::of(&properties).map(|lease| {
            Arc::new(VendedKeys { client: client.clone(), url, folder: folder.to_owned(), lease: Mutex::new(lease) })
                as _
        });
        Ok(if settings.is_empty() && keys.is_none() { storage.clone() } else { storage.vended(&settings, keys) })
    }

    /// The catalog's settings, then the table's, then those of the longest prefix that covers `folder`.
    fn properties(&self, client: &Client, folder: &str) -> Result<Properties> {
        let folder = canonical(folder);
        let credentials = self.storage_credentials.iter().flatten();
        let covering = credentials.filter(|credential| folder.starts_with(&canonical(&credential.prefix)));
        let closest = covering.max_by_key(|credential| credential.prefix.len()).map(|credential| &credential.config);
        Ok([Some(client.config()?), self.config.as_ref(), closest]
            .into_iter()
            .flatten()
            .flat_map(Clone::clone)
            .collect())
    }
}

struct Lease {
    keys: Keys,
    renew_at: SystemTime,
    expires_at: Option<SystemTime>,
}

impl Lease {
    fn of(properties: &Properties) -> Option<Self> {
        let get = |name: &str| properties.get(name).cloned();
        let keys =
            Keys { id: get("s3.access-key-id")?, secret: get("s3.secret-access-key")?, token: get("s3.session-token") };
        let expires_ms = get("s3.session-token-expires-at-ms").and_then(|text| text.parse().ok());
        let expires_at = expires_ms.and_then(|ms| UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
        let lifetime =
            expires_at.map_or(ASSUMED_LIFETIME, |end| end.duration_since(SystemTime::now()).unwrap_or_default());
        Some(Self { keys, renew_at: renewal_time(lifetime), expires_at })
    }
}

/// Keys that are renewed by loading the table again.
struct VendedKeys {
    client: Arc<Client>,
    url: Url,
    folder: String,
    lease: Mutex<Lease>,
}

impl VendedKeys {
    fn renew(&self) -> Result<Lease> {
        let reply = self.client.get(&self.url)?;
        let properties = reply.json::<TableReply<'_>>()?.properties(&self.client, &self.folder)?;
        Lease::of(&properties).ok_or_else(|| Error::unavailable("the catalog sent none"))
    }
}

impl KeySource for VendedKeys {
    fn keys(&self) -> Result<Keys> {
        let (mut lease, now) = (self.lease.lock(), SystemTime::now());
        if now >= lease.renew_at {
            match self.renew() {
                Ok(renewed) => *lease = renewed,
                Err(_) if lease.expires_at.is_none_or(|end| now < end) => lease.renew_at = now + PAUSE_AFTER_FAILURE,
                Err(error) => return Err(error.context("cannot renew the table's storage credentials")),
            }
        }
        Ok(lease.keys.clone())
    }
}

impl fmt::Debug for VendedKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "keys from {}", self.url)
    }
}
