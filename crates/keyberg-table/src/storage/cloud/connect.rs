//! Builds the client for a bucket from the options.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use parking_lot::Mutex;

use super::Bucket;
use crate::storage::options::Options;
use crate::storage::{Backend, network};
use crate::{Error, Result};

type Store = object_store::Result<Arc<dyn ObjectStore>>;

/// The backend for a bucket, or `None` if this build has no client for the scheme.
pub(in crate::storage) fn connect(scheme: &str, bucket: &str, options: &Options) -> Result<Option<Arc<dyn Backend>>> {
    let build: fn(&str, &Options, RetryConfig) -> Store = match scheme {
        #[cfg(feature = "s3")]
        "s3" => s3::build,
        #[cfg(feature = "gcs")]
        "gs" => gcs,
        #[cfg(feature = "azure")]
        "abfss" => azure,
        _ => return Ok(None),
    };
    // The name becomes part of a URL. On Azure it is `container@account.dfs.core.windows.net`.
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c) || (c == '@' && scheme == "abfss");
    if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(allowed) {
        return Err(Error::input("a bucket's name has only letters, digits, dots, hyphens and underscores"));
    }
    network::choose_tls_provider();
    let url = format!("{scheme}://{bucket}");
    let with_retries = |max_retries| {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(4), ..BackoffConfig::default() };
        build(&url, options, RetryConfig { backoff, max_retries, ..RetryConfig::default() })
            .map_err(|cause| Error::input(format!("the settings for {url} are wrong")).because(cause))
    };
    Ok(Some(Arc::new(Bucket { store: with_retries(8)?, single_attempt: with_retries(0)? })))
}

/// A large file may take any time, as long as its bytes keep coming.
fn client_options() -> ClientOptions {
    ClientOptions::new().with_timeout_disabled().with_read_timeout(Duration::from_secs(120))
}

/// Gives stores with equal HTTP options one client, so that they share its connections and certificates.
#[derive(Debug)]
struct SharedClients;

impl HttpConnector for SharedClients {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        static CLIENTS: Mutex<BTreeMap<String, HttpClient>> = Mutex::new(BTreeMap::new());
        let (mut clients, key) = (CLIENTS.lock(), format!("{options:?}"));
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let client = ReqwestConnector::default().connect(options)?;
        Ok(clients.entry(key).or_insert(client).clone())
    }
}

/// The builders of the three stores have the same methods but no common trait.
macro_rules! configured {
    ($builder:ty, $prefix:literal, $url:expr, $options:expr, $client:expr, $retry:expr) => {{
        let builder = <$builder>::new().with_url($url).with_client_options($client).with_retry($retry);
        let known = $options.starting_with($prefix).filter_map(|(name, value)| Some((name.parse().ok()?, value)));
        known.fold(builder.with_http_connector(SharedClients), |builder, (key, value)| builder.with_config(key, value))
    }};
}

#[cfg(feature = "gcs")]
fn gcs(url: &str, options: &Options, retry: RetryConfig) -> Store {
    use object_store::gcp::GoogleCloudStorageBuilder;
    Ok(Arc::new(configured!(GoogleCloudStorageBuilder, "google_", url, options, client_options(), retry).build()?))
}

#[cfg(feature = "azure")]
fn azure(url: &str, options: &Options, retry: RetryConfig) -> Store {
    use object_store::azure::MicrosoftAzureBuilder;
    Ok(Arc::new(configured!(MicrosoftAzureBuilder, "azure_", url, options, client_options(), retry).build()?))
}

#[cfg(feature = "s3")]
mod s3 {
    use futures::future::BoxFuture;
    use object_store::CredentialProvider;
    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};

    use super::{Arc, Options, RetryConfig, SharedClients, Store, client_options};
    use crate::storage::options::KeySource;

    pub(super) fn build(url: &str, options: &Options, retry: RetryConfig) -> Store {
        let endpoint = options.endpoint("s3");
        let plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
        let has_keys = options.keys.is_some() || options.get("aws_access_key_id").is_some();
        // Loading the system's certificates takes longer than a small merge.
        let client = client_options().with_allow_http(plain).with_no_system_certificates(plain && has_keys);
        let mut builder = configured!(AmazonS3Builder, "aws_", url, options, client, retry);
        if let Some(endpoint) = endpoint {
            builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
        }
        if let Some(keys) = &options.keys {
            builder = builder.with_credentials(Arc::new(Vended(keys.clone())));
        }
        Ok(Arc::new(builder.build()?))
    }

    /// Asks for keys before each request, so that they can change during a long upload.
    #[derive(Debug)]
    struct Vended(Arc<dyn KeySource>);

    impl CredentialProvider for Vended {
        type Credential = AwsCredential;

        fn get_credential<'a: 'b, 'b>(&'a self) -> BoxFuture<'b, object_store::Result<Arc<AwsCredential>>> {
            let source = self.0.clone();
            Box::pin(async move {
                let keys = tokio::task::spawn_blocking(move || source.keys()).await?;
                let keys = keys.map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })?;
                Ok(Arc::new(AwsCredential { key_id: keys.id, secret_key: keys.secret, token: keys.token }))
            })
        }
    }
}
