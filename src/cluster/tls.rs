//! The TLS settings that all of the process's connections share.

use tokio_rustls::rustls::NamedGroup;
use tokio_rustls::rustls::crypto::ring;

/// Offers X25519 first, as Go's clients do. ring's own first choice is P-384, which costs each end milliseconds.
pub(crate) fn prefer_cheap_handshakes() {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider built in")]
    let mut provider = ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    // This fails only if the process has made its choice already.
    let _ = provider.install_default();
}
