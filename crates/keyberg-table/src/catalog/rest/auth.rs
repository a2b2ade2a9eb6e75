//! Bearer tokens: a fixed one, or OAuth2 client credentials exchanged for one whenever it runs out.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::Deserialize;
use url::Url;

use super::client::{Repeat, send};
use crate::storage::options::Options;
use crate::{Error, Result};

/// Time for clock skew and for a request on its way.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
const ASSUMED_TOKEN_SECONDS: u32 = 3600;

pub(super) struct Auth {
    credential: Option<Credential>,
    /// The token, and when to renew it.
    token: Mutex<Option<(String, Option<SystemTime>)>>,
}

struct Credential {
    endpoint: Url,
    form: Vec<(&'static str, String)>,
}

/// When to replace something that lasts for `lifetime` from now.
pub(super) fn renewal_time(lifetime: Duration) -> SystemTime {
    SystemTime::now() + (lifetime - RENEWAL_MARGIN.min(lifetime / 2))
}

impl Auth {
    pub(super) fn new(options: &Options, default_endpoint: Url) -> Result<Self> {
        let endpoint = options.get("keyberg_catalog_oauth_url").map_or(Ok(default_endpoint), Url::parse);
        let endpoint =
            endpoint.map_err(|cause| Error::input("KEYBERG_CATALOG_OAUTH_URL is malformed").because(cause))?;
        let credential = options.get("keyberg_catalog_credential").map(|credential| {
            let (id, secret) = credential.split_once(':').unwrap_or(("", credential));
            let scope = options.get("keyberg_catalog_scope").unwrap_or("catalog");
            let form =
                [("grant_type", "client_credentials"), ("client_id", id), ("client_secret", secret), ("scope", scope)];
            let given = form.into_iter().filter(|(_, value)| !value.is_empty());
            Credential { endpoint, form: given.map(|(name, value)| (name, value.to_owned())).collect() }
        });
        let token = options.get("keyberg_catalog_token").map(|token| (token.trim().to_owned(), None));
        Ok(Self { credential, token: Mutex::new(token) })
    }

    pub(super) fn uses_tls(&self) -> bool {
        self.credential.as_ref().is_some_and(|credential| credential.endpoint.scheme() == "https")
    }

    /// The token to send now, if the catalog needs one.
    pub(super) fn token(&self, http: &reqwest::Client) -> Result<Option<String>> {
        let mut token = self.token.lock();
        let fresh = token.as_ref().is_some_and(|(_, renew_at)| renew_at.is_none_or(|time| SystemTime::now() < time));
        if let (Some(credential), false) = (&self.credential, fresh) {
            *token = Some(credential.exchange(http).map_err(|error| error.context("cannot get an OAuth2 token"))?);
        }
        Ok(token.as_ref().map(|(token, _)| token.clone()))
    }

    /// Forgets a token that the catalog refused, and returns whether another can be had.
    pub(super) fn discard_token(&self) -> bool {
        self.credential.as_ref().inspect(|_| *self.token.lock() = None).is_some()
    }
}

impl Credential {
    fn exchange(&self, http: &reqwest::Client) -> Result<(String, Option<SystemTime>)> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
            expires_in: Option<u32>,
        }
        let reply = send(|| http.post(self.endpoint.clone()).form(&self.form), Repeat::Harmless)?;
        if reply.status.is_client_error() {
            return Err(Error::input(format!(
                "{}: check KEYBERG_CATALOG_CREDENTIAL and KEYBERG_CATALOG_SCOPE",
                reply.status
            )));
        }
        let grant: Grant = reply.json()?;
        let lifetime = Duration::from_secs(grant.expires_in.unwrap_or(ASSUMED_TOKEN_SECONDS).into());
        Ok((grant.access_token, Some(renewal_time(lifetime))))
    }
}
