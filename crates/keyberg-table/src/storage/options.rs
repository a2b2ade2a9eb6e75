//! Settings, given by the caller or by the environment.

use std::collections::BTreeMap;
use std::fmt;

const PREFIXES: [&str; 4] = ["aws_", "azure_", "google_", "keyberg_"];

/// Settings by lower-case name. They hold secrets, so `Debug` shows only the names.
#[derive(Clone, Default)]
pub(crate) struct Options {
    environment: BTreeMap<String, String>,
    explicit: BTreeMap<String, String>,
}

impl Options {
    pub(super) fn from_environment() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.to_str()?.to_ascii_lowercase(), value.into_string().ok()?))
        };
        let ours = |(name, _): &(String, String)| PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        Self { environment: std::env::vars_os().filter_map(text).filter(ours).collect(), explicit: BTreeMap::new() }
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
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.environment.keys().chain(self.explicit.keys())).finish()
    }
}
