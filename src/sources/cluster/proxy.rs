//! Whether the API server is reached through a proxy, by kubectl's rules.

use std::env;

use anyhow::Context;
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use kube::config::Kubeconfig;

/// Go's clients never send these to the environment's proxy.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// kube takes the kubeconfig's `proxy-url` or else `HTTPS_PROXY`. The second has exceptions, which it does not make.
pub(super) fn is_waived(server: &Uri, file: &Kubeconfig, context: Option<&str>) -> bool {
    let no_proxy = ["NO_PROXY", "no_proxy"].into_iter().filter_map(|name| env::var(name).ok()).find(|v| !v.is_empty());
    !names_a_proxy(file, context) && is_exception(server, &no_proxy.unwrap_or_default())
}

fn names_a_proxy(file: &Kubeconfig, context: Option<&str>) -> bool {
    let url = || {
        let name = context.or(file.current_context.as_deref())?;
        let context = file.contexts.iter().find(|each| each.name == name)?.context.as_ref()?;
        file.clusters.iter().find(|each| each.name == context.cluster)?.cluster.as_ref()?.proxy_url.as_ref()
    };
    url().is_some_and(|url| !url.is_empty())
}

fn is_exception(server: &Uri, no_proxy: &str) -> bool {
    // The matcher knows neither ports nor `*.domain`, and applies `*` to names alone.
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let hosts = no_proxy.split(',').map(str::trim).map(|entry| entry.strip_suffix(&port).unwrap_or(entry));
    let hosts: Vec<&str> = hosts.map(|host| host.strip_prefix("*.").unwrap_or(host).trim_matches(['[', ']'])).collect();
    let any_proxy = Matcher::builder().https("http://proxy").no(format!("{LOOPBACK},{}", hosts.join(","))).build();
    hosts.contains(&"*") || any_proxy.intercept(server).is_none()
}

/// Splits a proxy's URL into its address and its credentials.
pub(super) fn parse(url: &Uri, server: &Uri) -> anyhow::Result<Intercept> {
    let url = match (url.scheme_str(), url.authority()) {
        (Some("socks5" | "socks5h"), Some(authority)) if url.port().is_none() => format!("socks5://{authority}:1080"),
        _ => url.to_string(),
    };
    let proxy = Matcher::builder().all(url).build().intercept(server);
    proxy
        .filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h")))
        // The URL may hold a password, so it is not shown.
        .context("the proxy must be http://, https:// or socks5://. Change HTTPS_PROXY or the kubeconfig's proxy-url")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uri(text: &str) -> Uri {
        text.parse().unwrap()
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, expected) in [
            ("https://api.lab.test", "", false),
            ("https://api.lab.test", "other.test, .lab.test", true),
            ("https://api.lab.test", "*.lab.test", true),
            ("https://api.lab.test", "ab.test", false),
            ("https://api.lab.test:6443", "lab.test:6443", true),
            ("https://api.lab.test", "lab.test:6443", false),
            ("https://10.1.2.3:6443", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "*", true),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("https://[::1]:6443", "", true),
            ("http://api.lab.test", "", true),
        ] {
            assert_eq!(is_exception(&uri(server), no_proxy), expected, "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn a_proxy_may_lack_its_scheme_or_port() {
        for (url, address) in [
            ("proxy.test:3128", "http://proxy.test:3128/"),
            ("socks5://me:secret@proxy.test", "socks5://proxy.test:1080/"),
        ] {
            assert_eq!(parse(&uri(url), &uri("https://api.test")).unwrap().uri(), address);
        }
    }

    #[test]
    fn a_proxy_of_another_kind_is_refused() {
        for url in ["socks4://me:secret@proxy.test", "ftp://proxy.test"] {
            let error = parse(&uri(url), &uri("https://api.test")).unwrap_err().to_string();
            assert!(error.starts_with("the proxy must be") && !error.contains("secret"), "{error}");
        }
    }
}
