//! Whether the API server is reached through a proxy, by kubectl's rules.

use std::env;

use anyhow::Context;
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

/// Go's clients never send these to the environment's proxy.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

#[derive(Debug, Default)]
pub(super) struct Environment {
    https_proxy: Option<Uri>,
    no_proxy: String,
}

impl Environment {
    pub(super) fn read() -> Self {
        let first = |names: [&str; 2]| names.into_iter().filter_map(|name| env::var(name).ok()).find(|v| !v.is_empty());
        Self {
            https_proxy: first(["HTTPS_PROXY", "https_proxy"]).and_then(|url| url.parse().ok()),
            no_proxy: first(["NO_PROXY", "no_proxy"]).unwrap_or_default(),
        }
    }
}

/// kube gives the kubeconfig's `proxy-url` or else `HTTPS_PROXY`. Only the second has exceptions.
pub(super) fn choose(config: &kube::Config, environment: &Environment) -> anyhow::Result<Option<Intercept>> {
    let Some(url) = &config.proxy_url else { return Ok(None) };
    let intercept = |proxy: String, exceptions: String| {
        Matcher::builder().all(proxy).no(exceptions).build().intercept(&config.cluster_url)
    };
    if environment.https_proxy.as_ref() == Some(url) {
        let exceptions = format!("{LOOPBACK},{}", environment.no_proxy);
        // With a stand-in, since the matcher passes over a proxy that it cannot use.
        if config.cluster_url.scheme_str() != Some("https") || intercept("http://proxy".into(), exceptions).is_none() {
            return Ok(None);
        }
    }
    intercept(url.to_string(), String::new())
        .filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "socks5" | "socks5h")))
        .map(Some)
        // The URL may hold a password, so it is not shown.
        .context("the proxy must be http:// or socks5://. Change HTTPS_PROXY or the kubeconfig's proxy-url")
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROXY: &str = "http://proxy.test:3128/";

    fn chosen(server: &str, proxy: &str, environment: &Environment) -> anyhow::Result<Option<String>> {
        let mut config = kube::Config::new(server.parse().unwrap());
        config.proxy_url = Some(proxy.parse().unwrap());
        Ok(choose(&config, environment)?.map(|proxy| proxy.uri().to_string()))
    }

    fn environment(proxy: &str) -> Environment {
        Environment { https_proxy: Some(proxy.parse().unwrap()), no_proxy: ".lab.test, 10.0.0.0/8".into() }
    }

    #[test]
    fn the_environments_proxy_has_exceptions() {
        assert_eq!(chosen("https://api.test", PROXY, &environment(PROXY)).unwrap().unwrap(), PROXY);
        for server in ["https://api.lab.test", "https://10.1.2.3:6443", "https://[::1]:6443", "http://api.test"] {
            assert_eq!(chosen(server, PROXY, &environment(PROXY)).unwrap(), None, "{server}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_has_none() {
        for server in ["https://api.lab.test", "https://127.0.0.1:6443"] {
            assert_eq!(chosen(server, PROXY, &environment("http://other.test")).unwrap().unwrap(), PROXY);
        }
    }

    #[test]
    fn a_proxy_of_another_kind_is_refused_where_it_applies() {
        for proxy in ["https://me:secret@proxy.test", "ftp://proxy.test"] {
            let error = chosen("https://api.test", proxy, &environment(proxy)).unwrap_err().to_string();
            assert!(error.starts_with("the proxy must be") && !error.contains("secret"), "{error}");
            assert_eq!(chosen("https://api.lab.test", proxy, &environment(proxy)).unwrap(), None);
        }
    }
}
