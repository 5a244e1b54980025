//! Metrics over TLS. The certificate's files are looked at for each connection, so a renewed one is served at once.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use tokio_rustls::rustls::{RootCertStore, ServerConfig, SupportedCipherSuite};

use crate::agent::server::{self, Audience};
use crate::agent::{Meter, Shared};
use crate::sources::files::{self, CONFIG_LIMIT};

#[derive(Clone, Debug)]
pub(crate) struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Against the system's authorities, as RTE does.
    pub verifies_clients: bool,
    pub suites: Vec<SupportedCipherSuite>,
}

/// A certificate chain and its key, as PEM.
type Identity = (String, String);

impl Tls {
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

    pub(crate) async fn serve(self, listener: TcpListener, shared: Arc<Shared>, meter: Arc<Meter>) {
        let mut keeper = Keeper { tls: self, loaded: None, acceptor: None };
        keeper.refresh(&shared);
        server::accept(listener, |stream| {
            let (acceptor, shared, meter) = (keeper.refresh(&shared), shared.clone(), meter.clone());
            async move { server::answer(acceptor?.accept(stream).await.ok()?, Audience::Anyone, shared, meter).await.ok() }
        })
        .await;
    }

    /// `None` unless both files are there.
    fn read(&self) -> anyhow::Result<Option<Identity>> {
        let read = |file| files::optional(files::read_text(file, CONFIG_LIMIT));
        Ok(read(&self.certificate)?.zip(read(&self.key)?))
    }

    fn acceptor(&self, identity: Option<&Identity>) -> anyhow::Result<TlsAcceptor> {
        let (chain, key) = match identity {
            Some((chain, key)) => (
                CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?,
                PrivateKeyDer::from_pem_slice(key.as_bytes()).context("the key is not PEM")?,
            ),
            None => {
                let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
                (vec![made.cert.der().clone()], PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into()))
            }
        };
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider built in")]
        let usual = ring::default_provider();
        let provider = Arc::new(CryptoProvider { cipher_suites: self.suites.clone(), ..usual });
        let clients = if self.verifies_clients {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .context("no authority to verify clients against; name its file in SSL_CERT_FILE")?
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut config = builder.with_client_cert_verifier(clients).with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        config.session_storage = Arc::new(NoServerSessionStorage {});
        Ok(Arc::new(config).into())
    }
}

/// Keeps the last identity that worked, since a renewal replaces two files and can be seen halfway.
struct Keeper {
    tls: Tls,
    loaded: Option<Identity>,
    acceptor: Option<TlsAcceptor>,
}

impl Keeper {
    fn refresh(&mut self, shared: &Shared) -> Option<TlsAcceptor> {
        let outcome = self.reload();
        let file = self.tls.certificate.display();
        let failure = outcome.err().map(|error| format!("cannot serve metrics with {file}: {error:#}"));
        let is_self_signed = self.acceptor.is_some() && self.loaded.is_none();
        let stopgap =
            is_self_signed.then(|| format!("{file} or its key is missing, so metrics have a self-signed one"));
        shared.troubles.lose("metrics TLS", failure);
        shared.troubles.lose("metrics certificate", stopgap);
        self.acceptor.clone()
    }

    fn reload(&mut self) -> anyhow::Result<()> {
        let found = self.tls.read()?;
        if self.acceptor.is_none() || found.is_some() && found != self.loaded {
            self.acceptor = Some(self.tls.acceptor(found.as_ref())?);
            self.loaded = found;
        }
        Ok(())
    }
}
