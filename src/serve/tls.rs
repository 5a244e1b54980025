//! A server's TLS. Its files are looked at for each connection, so a renewed certificate is served at once.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use tokio_rustls::rustls::{RootCertStore, ServerConfig, SupportedCipherSuite};

use crate::base::text::printable;

const PEM_LIMIT: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub clients: Clients,
    pub suites: Vec<SupportedCipherSuite>,
    /// Serve a certificate of our own making until the files are there.
    pub may_self_sign: bool,
}

/// Who may connect.
#[derive(Clone, Debug)]
pub(crate) enum Clients {
    Anyone,
    /// Those with a certificate from one of the system's authorities.
    SystemTrusted,
    /// Those with a certificate from an authority in this file.
    SignedBy(PathBuf),
}

/// The files at one moment.
#[derive(PartialEq)]
struct Pem {
    /// The chain and its key, if both are there.
    identity: Option<(Vec<u8>, Vec<u8>)>,
    authorities: Vec<u8>,
}

/// Keeps the last files that worked, since a renewal replaces several and can be seen halfway.
pub(crate) struct Acceptor {
    tls: Tls,
    loaded: Option<(Pem, TlsAcceptor)>,
    /// What was last logged as wrong.
    complaint: Option<String>,
}

impl Tls {
    pub(crate) fn new(certificate: PathBuf, key: PathBuf, clients: Clients) -> Self {
        Self { certificate, key, clients, suites: ring::DEFAULT_CIPHER_SUITES.to_vec(), may_self_sign: false }
    }

    /// The suites to serve, and the names that none answers to. As in Go, names narrow TLS 1.2 alone.
    pub(crate) fn choose_suites<'a>(
        allows_tls12: bool,
        names: &[&'a str],
    ) -> (Vec<SupportedCipherSuite>, Vec<&'a str>) {
        let is_called = |suite: &SupportedCipherSuite, name: &str| {
            let own = suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
            // Go has an older spelling of its ChaCha20 suites.
            own == name || own == format!("{name}_SHA256")
        };
        let is_wanted = |suite: &SupportedCipherSuite| {
            suite.tls13().is_some()
                || allows_tls12 && (names.is_empty() || names.iter().any(|name| is_called(suite, name)))
        };
        let all = ring::DEFAULT_CIPHER_SUITES.iter();
        let unknown = names.iter().copied().filter(|name| !all.clone().any(|suite| is_called(suite, name)));
        (all.clone().copied().filter(is_wanted).collect(), unknown.collect())
    }

    /// Fails if the files cannot be served. With `may_self_sign` that is only logged, and they are tried again.
    pub(crate) fn load(self) -> anyhow::Result<Acceptor> {
        let mut acceptor = Acceptor { tls: self, loaded: None, complaint: None };
        if acceptor.tls.may_self_sign {
            acceptor.current();
        } else {
            acceptor.reload()?;
        }
        Ok(acceptor)
    }

    fn read(&self) -> anyhow::Result<Pem> {
        let authorities = match &self.clients {
            Clients::SignedBy(file) => read(file, false)?.unwrap_or_default(),
            Clients::Anyone | Clients::SystemTrusted => Vec::new(),
        };
        let identity = read(&self.certificate, self.may_self_sign)?.zip(read(&self.key, self.may_self_sign)?);
        Ok(Pem { identity, authorities })
    }

    fn acceptor(&self, pem: &Pem) -> anyhow::Result<TlsAcceptor> {
        let (chain, key) = match &pem.identity {
            Some((chain, key)) => (
                CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?,
                PrivateKeyDer::from_pem_slice(key).with_context(|| format!("{} is no PEM key", self.key.display()))?,
            ),
            None => {
                let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
                (vec![made.cert.der().clone()], PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into()))
            }
        };
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider built in")]
        let usual = ring::default_provider();
        let provider = Arc::new(CryptoProvider { cipher_suites: self.suites.clone(), ..usual });
        let clients = self.verifier(&pem.authorities, &provider)?;
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut config = builder.with_client_cert_verifier(clients).with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        config.session_storage = Arc::new(NoServerSessionStorage {});
        Ok(Arc::new(config).into())
    }

    fn verifier(&self, pem: &[u8], provider: &Arc<CryptoProvider>) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
        let (authorities, hint) = match &self.clients {
            Clients::Anyone => return Ok(WebPkiClientVerifier::no_client_auth()),
            Clients::SystemTrusted => {
                (rustls_native_certs::load_native_certs().certs, "name its file in SSL_CERT_FILE".to_owned())
            }
            Clients::SignedBy(file) => {
                (CertificateDer::pem_slice_iter(pem).flatten().collect(), format!("{} has none", file.display()))
            }
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities);
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        verifier.with_context(|| format!("no authority to verify clients against; {hint}"))
    }
}

fn read(path: &Path, may_be_absent: bool) -> anyhow::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(PEM_LIMIT + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 > PEM_LIMIT => bail!("{} is over the limit of 1 MiB", path.display()),
        Ok(_) => Ok(Some(bytes)),
        Err(cause) if may_be_absent && cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => bail!("cannot read {}: {cause}", path.display()),
    }
}

impl Acceptor {
    /// `None` until some files have worked.
    pub(super) fn current(&mut self) -> Option<TlsAcceptor> {
        let failure = self.reload().err().map(|error| format!("{error:#}"));
        let stopgap = self.loaded.as_ref().filter(|(pem, _)| pem.identity.is_none()).map(|_| {
            format!("{} or its key is missing, so a self-signed one is served", self.tls.certificate.display())
        });
        let complaint = failure.or(stopgap);
        if let Some(news) = complaint.as_ref().filter(|_| complaint != self.complaint) {
            tracing::warn!("{}", printable(news));
        }
        self.complaint = complaint;
        self.loaded.as_ref().map(|(_, acceptor)| acceptor.clone())
    }

    fn reload(&mut self) -> anyhow::Result<()> {
        let found = self.tls.read()?;
        if self.loaded.as_ref().is_none_or(|(pem, _)| found.identity.is_some() && found != *pem) {
            let failure = || format!("cannot serve TLS with {}", self.tls.certificate.display());
            let acceptor = self.tls.acceptor(&found).with_context(failure)?;
            self.loaded = Some((found, acceptor));
        }
        Ok(())
    }
}
