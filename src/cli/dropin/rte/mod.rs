//! resource-topology-exporter's options, as they become ours.

mod sources;
mod table;

use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use sources::Sources;
pub(super) use table::OPTIONS;

use super::options::{CommandLine, Options};
use super::{Environment, Launch, Translation};
use crate::agent::tasks::peer::{Endpoint, Peer};
use crate::base::text::printable;
use crate::decide::nrt::PodPattern;
use crate::model::kubelet::PodName;
use crate::serve::{Clients, Tls};
use crate::sources::kubelet::CheckpointFiles;

pub(super) fn translate(line: CommandLine, environment: &Environment) -> anyhow::Result<Launch> {
    let sources = Sources::read(line, environment)?;
    let options = &sources.options;
    let mut translation = Translation::new(Peer::Rte, options);
    translation.tasks.warnings.extend(sources.warnings.iter().cloned());
    if options.is_on("debug") && options.number("v") < super::DEBUG_VERBOSITY {
        translation.set("log-level", "debug");
    }
    find_node(&mut translation, options, environment)?;
    shape_object(&mut translation, &sources, environment)?;
    report_status(&mut translation, options, environment);
    translation.tasks.endpoint = metrics_endpoint(options, &mut translation.tasks.warnings)?;

    let mut launch = Launch { output: String::new(), agent: None };
    if options.is_given("dump-config") {
        let target = options.choice("dump-config", &["-", ".log", ".andexit"])?;
        match target {
            ".log" => translation.tasks.remarks.push(format!("current configuration: {}", sources.dump())),
            _ => launch.output = serde_saphyr::to_string(&sources.dump())?,
        }
        if target == ".andexit" {
            let comment = |warning: &String| format!("# warning: {}\n", printable(warning));
            launch.output.extend(translation.tasks.warnings.iter().map(comment));
            return Ok(launch);
        }
    }
    Ok(Launch { agent: Some(translation), ..launch })
}

fn find_node(translation: &mut Translation, options: &Options, environment: &Environment) -> anyhow::Result<()> {
    let name = options.text("hostname");
    translation.set_if_any("node-name", &name);
    let is_renamed = !name.is_empty() && environment.get("NODE_NAME").is_some_and(|node| *node != name);
    if is_renamed && options.is_on("add-nrt-owner") {
        translation.warn(format!("{} differs from NODE_NAME, so the object gets no owner", options.origin("hostname")));
    }
    translation.set("owner", options.is_on("add-nrt-owner") && !is_renamed);
    if !options.is_blank("sysfs") {
        translation.set_sysfs(&options.text("sysfs"));
    }

    let url = options.text("podresources-socket");
    let Some(socket) = url.strip_prefix("unix://").filter(|path| !path.is_empty()).map(Path::new) else {
        bail!(
            "{}: {url:?} is not unix:///PATH. For saved replies, use `numawatch scan --from`",
            options.origin("podresources-socket")
        );
    };
    translation.set("podresources-socket", socket.display());
    // RTE's role has no right to ask the kubelet.
    translation.set("configz", "fallback");
    let config_file = PathBuf::from(options.text("kubelet-config-file"));
    if config_file.is_file() {
        translation.set("kubelet-config", config_file.display());
    } else if options.is_given("kubelet-config-file") && !options.is_blank("kubelet-config-file") {
        let origin = options.origin("kubelet-config-file");
        translation.warn(format!("{origin} has no effect: there is no file {}", config_file.display()));
    }
    // RTE has no option for the kubelet's folder, yet often has it mounted for the sake of one file in it.
    let is_kubelets =
        |folder: &&Path| CheckpointFiles::NAMES.iter().chain(&["pod-resources"]).any(|name| folder.join(name).exists());
    let candidates = [config_file.parent(), socket.parent(), socket.parent().and_then(Path::parent)];
    if let Some(folder) = candidates.into_iter().flatten().filter(|folder| folder.is_absolute()).find(is_kubelets) {
        translation.set("kubelet-dir", folder.display());
    }
    translation.tasks.notify_file = Some(options.text("notify-file")).filter(|path| !path.is_empty()).map(Into::into);
    Ok(())
}

fn shape_object(translation: &mut Translation, sources: &Sources, environment: &Environment) -> anyhow::Result<()> {
    let options = &sources.options;
    translation.set_if_any("namespace", &options.text("watch-namespace"));
    translation.switch("timing-annotations", options.is_on("expose-timing"));
    let method = options.choice("pods-fingerprint-method", &["with-exclusive-resources", "all"])?;
    translation.set("fingerprint-method", method);
    let policies = ["none", "best-effort", "restricted", "single-numa-node"].as_slice();
    for (flag, choices) in [("topology-manager-policy", policies), ("topology-manager-scope", &["container", "pod"])] {
        if !options.is_blank(flag) {
            translation.set(flag, options.choice(flag, choices)?);
        }
    }
    translation.exclude_resources(&sources.resource_lists, environment.get("NODE_NAME"));
    for (namespace, name) in &sources.pod_patterns {
        let pattern = format!("{namespace}/{name}");
        match pattern.parse::<PodPattern>() {
            Ok(_) => translation.set("exclude-pod", pattern),
            // RTE starts with such an entry, and it matches no pod.
            Err(problem) => translation.warn(format!("the podExclude entry {pattern:?} has no effect: {problem}")),
        }
    }
    Ok(())
}

fn report_status(translation: &mut Translation, options: &Options, environment: &Environment) {
    if options.is_on("pods-fingerprint") {
        translation.set_if_any("status-file", &options.text("pods-fingerprint-status-file"));
        match environment.get("PFP_STATUS_DUMP").map(PathBuf::from) {
            Some(folder) if !folder.is_dir() => {
                translation.warn(format!("PFP_STATUS_DUMP has no effect: there is no folder {}", folder.display()));
            }
            folder => translation.tasks.history_folder = folder,
        }
    }
    if options.is_on("podreadiness") {
        match environment.get("REFERENCE_NAMESPACE").cloned().zip(environment.get("REFERENCE_POD_NAME").cloned()) {
            Some((namespace, name)) => translation.tasks.own_pod = Some(PodName { namespace, name }),
            None => translation.warn(
                "no pod conditions are set: set REFERENCE_NAMESPACE and REFERENCE_POD_NAME, or pass --podreadiness=false"
                    .into(),
            ),
        }
    }
}

fn metrics_endpoint(options: &Options, warnings: &mut Vec<String>) -> anyhow::Result<Option<Endpoint>> {
    let tls = match options.choice("metrics-mode", &["disabled", "http", "httptls"])? {
        "disabled" => return Ok(None),
        "http" => None,
        _ => Some(tls(options, warnings)?),
    };
    let (host, port) = (options.text("metrics-ip"), options.port("metrics-port")?);
    let address = match host.trim_matches(['[', ']']) {
        // To Go, these mean both address families.
        "" | "0.0.0.0" => Some(SocketAddr::from((Ipv6Addr::UNSPECIFIED, port))),
        host => (host, port).to_socket_addrs().ok().and_then(Iterator::min),
    };
    let address = address.with_context(|| format!("{}: {host:?} is not an address", options.origin("metrics-ip")))?;
    Ok(Some(Endpoint { address, tls }))
}

fn tls(options: &Options, warnings: &mut Vec<String>) -> anyhow::Result<Tls> {
    const VERSION: &str = "metrics-tls-min-version";
    const SUITES: &str = "metrics-tls-cipher-suites";
    let versions = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"];
    let least = if options.is_blank(VERSION) { "VersionTLS12" } else { options.choice(VERSION, &versions)? };
    if least < "VersionTLS12" {
        warnings.push(format!("{} of {least} has no effect: nothing below TLS 1.2 is served", options.origin(VERSION)));
    }
    let listed = options.text(SUITES);
    let named: Vec<&str> = listed.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    let (suites, unknown) = Tls::choose_suites(least != "VersionTLS13", &named);
    if !unknown.is_empty() {
        warnings.push(format!("{}: these are not served: {}", options.origin(SUITES), unknown.join(", ")));
    }
    let folder = PathBuf::from(options.text("metrics-certs-dir"));
    // Go joins paths as text, so a leading slash does not leave the folder.
    let file = |name| folder.join(options.text(name).trim_start_matches('/'));
    let clients = if options.is_on("metrics-want-cli-auth") { Clients::SystemTrusted } else { Clients::Anyone };
    Ok(Tls { suites, may_self_sign: true, ..Tls::new(file("metrics-cert-file"), file("metrics-key-file"), clients) })
}
