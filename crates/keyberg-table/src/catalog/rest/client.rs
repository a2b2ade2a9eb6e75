//! HTTP for a REST catalog: addresses, retries and what a status means.

use std::collections::HashMap;
use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::auth::Auth;
use crate::storage::network::{choose_tls_provider, describe, run};
use crate::storage::options::Options;
use crate::{Error, ErrorKind, Result};

const ATTEMPTS: u32 = 5;
/// Iceberg's status for an expired token.
const AUTHENTICATION_TIMEOUT: u16 = 419;

pub(super) type Properties = HashMap<String, String>;

pub(super) struct Client {
    /// The catalog's URL without its query.
    base: Url,
    /// `warehouse` and `prefix`, as far as the user chose them.
    chosen: Properties,
    asks_for_keys: bool,
    http: reqwest::Client,
    auth: Auth,
    config: OnceLock<Properties>,
}

pub(super) struct Reply {
    pub(super) status: StatusCode,
    body: Bytes,
}

impl Reply {
    /// The body of a successful reply.
    pub(super) fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        if !self.status.is_success() {
            return Err(self.refusal());
        }
        // The parser's own message quotes values, which may be secrets.
        let place = |cause: serde_json::Error| format!("line {}, column {}", cause.line(), cause.column());
        serde_json::from_slice(&self.body)
            .map_err(|cause| Error::unavailable(format!("the catalog's reply is not Iceberg REST at {}", place(cause))))
    }

    /// The error for a reply that is no success.
    pub(super) fn refusal(&self) -> Error {
        let (kind, advice) = match self.status.as_u16() {
            401 | 403 | AUTHENTICATION_TIMEOUT => {
                (ErrorKind::Input, " (check KEYBERG_CATALOG_TOKEN or KEYBERG_CATALOG_CREDENTIAL)")
            }
            405 | 406 | 501 => (ErrorKind::Unsupported, ""),
            408 | 429 | 500.. => (ErrorKind::Unavailable, ""),
            _ => (ErrorKind::Input, ""),
        };
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let error = Error::new(kind, format!("the catalog answered {}{advice}", self.status));
        // A refused secret may be quoted back, so a refusal of one goes without the server's words.
        body["error"]["message"].as_str().filter(|_| advice.is_empty()).into_iter().fold(error, Error::because)
    }
}

/// Sends a request once. The error's kind is `OutcomeUnknown` if the server may have got it.
fn exchange(request: RequestBuilder) -> Result<Reply> {
    let exchanged = async {
        let reply = request.send().await?;
        Ok(Reply { status: reply.status(), body: reply.bytes().await? })
    };
    run(async {
        exchanged.await.map_err(|cause: reqwest::Error| {
            let kind = match (cause.is_builder(), cause.is_connect()) {
                (true, _) => ErrorKind::Input,
                (_, true) => ErrorKind::Unavailable,
                _ => ErrorKind::OutcomeUnknown,
            };
            Error::new(kind, "no reply from the catalog").because(describe(&cause))
        })
    })
}

/// Whether a request may be sent again when it may have taken effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeat {
    Harmless,
    Never,
}

/// Sends a request, again after a failure where that is safe.
pub(super) fn send(request: impl Fn() -> RequestBuilder, repeat: Repeat) -> Result<Reply> {
    let mut attempt = 1;
    loop {
        let result = exchange(request());
        let (not_taken, in_doubt) = match &result {
            Ok(Reply { status, .. }) => {
                (*status == StatusCode::TOO_MANY_REQUESTS, status.is_server_error() && status.as_u16() != 501)
            }
            Err(error) => (error.kind() == ErrorKind::Unavailable, error.kind() == ErrorKind::OutcomeUnknown),
        };
        if in_doubt && repeat == Repeat::Never {
            let cause = result.map_or_else(|error| error, |reply| reply.refusal());
            return Err(
                Error::new(ErrorKind::OutcomeUnknown, "the change may or may not have been made").because(cause)
            );
        } else if !not_taken && !in_doubt {
            return result;
        } else if attempt == ATTEMPTS {
            return result.map_err(|error| Error::unavailable(error.to_string()));
        }
        std::thread::sleep(Duration::from_millis(fastrand::u64(20..50 << attempt)));
        attempt += 1;
    }
}

impl Client {
    pub(super) fn new(url: &str, warehouse: Option<&str>, options: &Options) -> Result<Self> {
        let mut base = Url::parse(url).map_err(|cause| Error::input("the catalog URL is malformed").because(cause))?;
        let mut chosen: Properties = base.query_pairs().into_owned().collect();
        let has_secret = !base.username().is_empty() || base.password().is_some();
        if has_secret || chosen.keys().any(|name| name != "warehouse" && name != "prefix") {
            let advice = "put secrets in KEYBERG_CATALOG_TOKEN or KEYBERG_CATALOG_CREDENTIAL";
            return Err(Error::input(format!("a REST catalog's URL takes only ?warehouse= and ?prefix=: {advice}")));
        }
        if let Some(warehouse) = warehouse {
            chosen.entry("warehouse".into()).or_insert_with(|| warehouse.to_owned());
        }
        base.set_query(None);
        let auth = Auth::new(options, under(&base, ["v1", "oauth", "tokens"]))?;
        let asks_for_keys = options.get("keyberg_catalog_vended_credentials") != Some("false");
        Ok(Self { http: http_client(&base, &auth)?, base, chosen, asks_for_keys, auth, config: OnceLock::new() })
    }

    /// The catalog's settings: its defaults, then the user's, then its overrides.
    pub(super) fn config(&self) -> Result<&Properties> {
        #[derive(Deserialize)]
        struct Config {
            defaults: Option<Properties>,
            overrides: Option<Properties>,
        }
        if let Some(config) = self.config.get() {
            return Ok(config);
        }
        let mut url = under(&self.base, ["v1", "config"]);
        if let Some(warehouse) = self.chosen.get("warehouse") {
            url.query_pairs_mut().append_pair("warehouse", warehouse);
        }
        let Config { defaults, overrides } = self.get(&url)?.json().map_err(|error| error.context(&url))?;
        Ok(self
            .config
            .get_or_init(|| [defaults, Some(self.chosen.clone()), overrides].into_iter().flatten().flatten().collect()))
    }

    /// The address of a resource. Each part is one path segment, whatever it holds.
    pub(super) fn url(&self, parts: &[&str]) -> Result<Url> {
        // The prefix arrives already encoded.
        let prefix = self.config()?.get("prefix").map_or("", String::as_str);
        let mut url = under(&self.base, ["v1"]);
        url.set_path(&format!("{}/{}", url.path(), prefix.trim_matches('/')));
        Ok(under(&url, parts.iter().copied()))
    }

    /// A namespace as one value in an address.
    pub(super) fn namespace(&self, dotted: &str) -> Result<String> {
        let separator = self.config()?.get("namespace-separator").map_or("%1F", String::as_str);
        Ok(dotted.replace('.', &percent_encoding::percent_decode_str(separator).decode_utf8_lossy()))
    }

    pub(super) fn get(&self, url: &Url) -> Result<Reply> {
        self.call(Method::GET, url, None, Repeat::Harmless)
    }

    pub(super) fn call(&self, method: Method, url: &Url, body: Option<&Value>, repeat: Repeat) -> Result<Reply> {
        let send_with = |token: &Option<String>| {
            let request = || {
                let mut request = self.http.request(method.clone(), url.clone());
                if self.asks_for_keys {
                    request = request.header("X-Iceberg-Access-Delegation", "vended-credentials");
                }
                body.into_iter().fold(token.iter().fold(request, RequestBuilder::bearer_auth), RequestBuilder::json)
            };
            send(request, repeat)
        };
        let reply = send_with(&self.auth.token(&self.http)?)?;
        // A request with a refused token was not carried out, so even a commit can be sent again.
        if matches!(reply.status.as_u16(), 401 | AUTHENTICATION_TIMEOUT) && self.auth.discard_token() {
            return send_with(&self.auth.token(&self.http)?);
        }
        Ok(reply)
    }
}

/// Encodes all but unreserved characters: servers differ over `+` and `;` in a path.
fn under<'a>(base: &Url, parts: impl IntoIterator<Item = &'a str>) -> Url {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let rest: String = parts.into_iter().map(|part| format!("/{}", utf8_percent_encode(part, RESERVED))).collect();
    let mut url = base.clone();
    url.set_path(&format!("{}{rest}", base.path().trim_end_matches('/')));
    url
}

fn http_client(base: &Url, auth: &Auth) -> Result<reqwest::Client> {
    choose_tls_provider();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("keyberg/", env!("CARGO_PKG_VERSION")))
        // A redirect could carry a secret to another host.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(120));
    if base.scheme() == "http" && !auth.uses_tls() {
        // Loading the system's certificates takes longer than a small merge.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|cause| Error::unavailable("cannot set up HTTP").because(describe(&cause)))
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.base.as_str())
    }
}
