//! nfd-topology-updater's options.

use std::net::{Ipv6Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::exclude_file::Keys;
use super::options::{CommandLine, Kind, Options, Spec, option};
use super::{Environment, Translation};
use crate::agent::tasks::peer::{Endpoint, Peer};
use crate::sources::files;
use crate::sources::kubelet::KubeletPaths;

const OWN_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
const KUBELET_PORT: u16 = 10250;

pub(super) const OPTIONS: &[Spec] = &[
    option("api-auth-token-file", Kind::Text, "/var/run/secrets/kubernetes.io/serviceaccount/token"),
    option("config", Kind::Text, "/etc/kubernetes/node-feature-discovery/nfd-topology-updater.conf"),
    option("grpc-health", Kind::Number, "8082"),
    option("kubeconfig", Kind::Text, ""),
    option("kubelet-config-uri", Kind::Text, ""),
    option("kubelet-state-dir", Kind::Text, "/host-var/lib/kubelet"),
    option("metrics", Kind::Number, "8081"),
    option("no-publish", Kind::Bool, "false"),
    option("oneshot", Kind::Bool, "false"),
    option("podresources-socket", Kind::Text, "/host-var/lib/kubelet/pod-resources/kubelet.sock"),
    option("pods-fingerprint", Kind::Bool, "true"),
    option("port", Kind::Number, "8080"),
    option("sleep-interval", Kind::Duration, "60s"),
    option("v", Kind::Number, "0"),
    option("version", Kind::Bool, "false"),
    option("watch-namespace", Kind::Text, "*"),
];

pub(super) fn translate(line: CommandLine, environment: &Environment) -> anyhow::Result<Translation> {
    if let Some(word) = line.positional.first() {
        bail!("unexpected argument {word:?}; a boolean flag takes its value after `=`");
    }
    let options = line.flags;
    let mut translation = Translation::new(Peer::Nfd, &options);
    translation.set_sysfs("/host-sys");
    translation.set("fingerprint-method", "all");
    if options.text("watch-namespace") != "*" {
        translation.set_if_any("namespace", &options.text("watch-namespace"));
    }

    let file = PathBuf::from(options.text("config"));
    let mut keys = Keys::read(&file)?;
    translation.exclude_resources(&keys.take("excludeList")?, environment.get("NODE_NAME"));
    translation.tasks.warnings.extend(keys.leftovers());

    find_kubelet(&mut translation, &options);
    find_kubelet_config(&mut translation, &options, environment)?;
    open_ports(&mut translation, &options)?;
    let mounted = files::read_text(Path::new(OWN_NAMESPACE_FILE), files::CONFIG_LIMIT).ok();
    translation.tasks.owning_namespace =
        mounted.map(|name| name.trim().to_owned()).or_else(|| environment.get("KUBERNETES_NAMESPACE").cloned());
    Ok(translation)
}

/// NFD's chart mounts the socket file itself, which dies with the kubelet. The mounted folder has each new one.
fn find_kubelet(translation: &mut Translation, options: &Options) {
    let (given, folder) = (options.text("podresources-socket"), options.text("kubelet-state-dir"));
    let given = PathBuf::from(given.strip_prefix("unix://").unwrap_or(&given));
    let in_folder = KubeletPaths::under(Path::new(&folder)).socket;
    let is_same_socket = given.metadata().is_ok_and(|given| {
        in_folder
            .metadata()
            .is_ok_and(|live| given.nlink() == 0 || (given.dev(), given.ino()) == (live.dev(), live.ino()))
    });
    translation.set_if_any("kubelet-dir", &folder);
    if is_same_socket && !folder.is_empty() {
        translation.set("podresources-socket", in_folder.display());
    } else {
        translation.set_if_any("podresources-socket", &given.to_string_lossy());
        translation.tasks.mounted_socket = Some(given);
    }
}

fn find_kubelet_config(
    translation: &mut Translation,
    options: &Options,
    environment: &Environment,
) -> anyhow::Result<()> {
    let (uri, flag) = (options.text("kubelet-config-uri"), options.origin("kubelet-config-uri"));
    if let Some(file) = uri.strip_prefix("file:") {
        let file = file.strip_prefix("//").unwrap_or(file);
        Path::new(file).metadata().with_context(|| format!("{flag}: cannot read {file}"))?;
        translation.set("kubelet-config", file);
        translation.set("configz", "off");
        return Ok(());
    }
    let (url, origin) = match environment.get("NODE_ADDRESS") {
        _ if !uri.is_empty() => (uri.strip_suffix("/configz").unwrap_or(&uri).to_owned(), flag),
        Some(host) if host.parse::<Ipv6Addr>().is_ok() => {
            (format!("https://[{host}]:{KUBELET_PORT}"), "NODE_ADDRESS".into())
        }
        Some(host) => (format!("https://{host}:{KUBELET_PORT}"), "NODE_ADDRESS".into()),
        // The agent finds the address in the Node.
        None => Default::default(),
    };
    ensure!(
        url.is_empty() || url.starts_with("https://") && url.parse::<http::Uri>().is_ok(),
        "{origin}: {url:?} is not valid; expected https://HOST:PORT/configz or file:///PATH"
    );
    translation.set_if_any("kubelet-url", &url);

    let token_file = PathBuf::from(options.text("api-auth-token-file"));
    match token_file.metadata() {
        Ok(_) => translation.tasks.kubelet_token_file = Some(token_file),
        Err(cause) if options.is_given("api-auth-token-file") => {
            bail!("{}: cannot read {}: {cause}", options.origin("api-auth-token-file"), token_file.display())
        }
        Err(_) => {}
    }
    Ok(())
}

/// Before v0.18 NFD had one port for metrics, and another for gRPC probes.
fn open_ports(translation: &mut Translation, options: &Options) -> anyhow::Result<()> {
    let address = |name| {
        let port = options.port(name)?;
        anyhow::Ok((port != 0).then(|| SocketAddr::from((Ipv6Addr::UNSPECIFIED, port))))
    };
    let is_old = options.is_given("metrics") || options.is_given("grpc-health");
    let http = address(if is_old && !options.is_given("port") { "metrics" } else { "port" })?;
    translation.tasks.endpoint = http.map(|address| Endpoint { address, tls: None });
    translation.tasks.grpc_health = address("grpc-health")?.filter(|_| is_old);
    Ok(())
}
