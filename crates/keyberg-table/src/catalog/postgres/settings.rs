//! What a `postgresql://` URL asks for, with TLS as libpq understands it.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::storage::network::choose_tls_provider;
use crate::{Error, Result};

pub(super) struct Settings {
    pub(super) config: Config,
    /// The server and database, for messages.
    pub(super) name: String,
    trust: Trust,
}

/// Whose certificates to accept.
enum Trust {
    Anyone,
    System,
    File(String),
}

impl Settings {
    /// Takes the part of the URL after `://`. No error repeats any of it, since it may hold a password.
    pub(super) fn parse(url: &str) -> Result<Self> {
        let wrong =
            || Error::input("write the catalog as postgresql://user:password@host:port/database, percent-encoded");
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        if address.matches('@').count() > 1 || query.contains('@') {
            return Err(wrong());
        }
        // The driver knows neither the verifying modes nor `sslrootcert`.
        let value = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
        let others = query.split('&').filter(|pair| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert="));
        let rest = others.collect::<Vec<_>>().join("&");
        let mut config: Config = format!("postgresql://{address}?{rest}").parse().map_err(|_| wrong())?;
        let (mode, trust) = tls_policy(value("sslmode="), value("sslrootcert="))?;
        config.ssl_mode(mode);
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(10));
        }
        let host = match config.get_hosts().first().ok_or_else(wrong)? {
            Host::Tcp(host) => host.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        };
        let name = format!("postgresql://{host}/{}", config.get_dbname().unwrap_or_default());
        Ok(Self { config, name, trust })
    }

    pub(super) fn tls(&self) -> Result<MakeRustlsConnect> {
        let provider = choose_tls_provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|cause| Error::unsupported("cannot set up TLS").because(cause))?;
        let builder = match &self.trust {
            Trust::Anyone => builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms))),
            Trust::System => builder
                .with_platform_verifier()
                .map_err(|cause| Error::input("cannot load the system's certificates").because(cause))?,
            Trust::File(path) => {
                let unreadable = |cause| Error::input(format!("cannot read sslrootcert {path}")).because(cause);
                let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates.map_err(unreadable)?);
                builder.with_root_certificates(roots)
            }
        };
        Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
    }
}

fn tls_policy(mode: Option<&str>, root: Option<&str>) -> Result<(SslMode, Trust)> {
    let named = root.map(|root| match root {
        "system" => Trust::System,
        path => Trust::File(percent_decode_str(path).decode_utf8_lossy().into_owned()),
    });
    Ok(match mode.unwrap_or(if named.is_some() { "verify-full" } else { "prefer" }) {
        "disable" => (SslMode::Disable, Trust::Anyone),
        "allow" | "prefer" => (SslMode::Prefer, named.unwrap_or(Trust::Anyone)),
        "require" => (SslMode::Require, named.unwrap_or(Trust::Anyone)),
        "verify-ca" | "verify-full" => (SslMode::Require, named.unwrap_or(Trust::System)),
        _ => return Err(Error::input("sslmode must be disable, prefer, require, verify-ca or verify-full")),
    })
}

/// `prefer` and `require` mean encryption without checking who the server is.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
