//! Settings, given by the caller or by the environment.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::Result;

const PREFIXES: [&str; 4] = ["aws_", "azure_", "google_", "keyberg_"];

/// Settings by lower-case name. They hold secrets, so `Debug` shows only the names.
#[derive(Clone, Default)]
pub(crate) struct Options {
    environment: BTreeMap<String, String>,
    explicit: BTreeMap<String, String>,
    /// Takes the place of any S3 keys among the settings.
    #[cfg_attr(not(feature = "s3"), allow(dead_code))]
    pub(super) keys: Option<Arc<dyn KeySource>>,
}

/// S3 keys that a catalog hands out.
#[derive(Clone)]
#[cfg_attr(not(all(feature = "s3", feature = "rest")), allow(dead_code))]
pub(crate) struct Keys {
    pub(crate) id: String,
    pub(crate) secret: String,
    pub(crate) token: Option<String>,
}

/// Keeps S3 keys fresh.
#[cfg_attr(not(feature = "s3"), allow(dead_code))]
pub(crate) trait KeySource: Send + Sync + fmt::Debug {
    /// Keys that are valid now. This may block.
    fn keys(&self) -> Result<Keys>;
}

impl Options {
    pub(super) fn from_environment() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.to_str()?.to_ascii_lowercase(), value.into_string().ok()?))
        };
        let ours = |(name, _): &(String, String)| PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        Self { environment: std::env::vars_os().filter_map(text).filter(ours).collect(), ..Self::default() }
    }

    /// These options, overridden by `more`.
    pub(super) fn with<'a>(mut self, more: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        self.explicit.extend(more.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone())));
        // A token belongs to one key, and would spoil another.
        if self.explicit.contains_key("aws_access_key_id") {
            self.environment.remove("aws_session_token");
        }
        self
    }

    /// An empty value counts as none.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let value = self.explicit.get(name).or_else(|| self.environment.get(name));
        value.map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The settings whose names start with `prefix`. A later one overrides an earlier one.
    #[cfg(feature = "cloud")]
    pub(super) fn starting_with(&self, prefix: &str) -> impl Iterator<Item = (&String, &String)> {
        let all = self.environment.iter().chain(&self.explicit);
        all.filter(move |(name, _)| name.starts_with(prefix) && self.get(name).is_some())
    }

    /// The server that holds the buckets of a scheme, unless it is the provider's own.
    pub(super) fn endpoint(&self, scheme: &str) -> Option<&str> {
        let names: &[&str] = match scheme {
            "s3" => &["aws_endpoint_url_s3", "aws_endpoint_url", "aws_endpoint"],
            "gs" => &["google_base_url"],
            _ => &["azure_storage_endpoint", "azure_endpoint"],
        };
        let explicit = names.iter().filter(|name| self.explicit.contains_key(**name));
        explicit.chain(names).find_map(|name| self.get(name))
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.environment.keys().chain(self.explicit.keys())).finish()
    }
}
