use serde_json::json;

use super::*;
use crate::serve::Tls;
use crate::testing::folder;

fn launch(peer: Peer, line: &str, variables: &[(&str, &str)]) -> anyhow::Result<Launch> {
    let environment = variables.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
    peer.translate(&line.split_whitespace().map(String::from).collect::<Vec<_>>(), &environment)
}

fn translated(peer: Peer, line: &str, variables: &[(&str, &str)]) -> Translation {
    launch(peer, line, variables).unwrap().agent.unwrap()
}

#[track_caller]
fn assert_sets(translation: &Translation, wanted: &str) {
    let arguments = translation.arguments(|_| false);
    for flag in wanted.split_whitespace() {
        assert!(arguments.iter().any(|argument| argument == flag), "{flag} is not in {arguments:?}");
    }
}

#[test]
fn flags_are_read_as_go_reads_them() {
    let line = "-hostname a --hostname=b -no-publish --pods-fingerprint=F -sleep-interval 1.5s -oneshot false -v=9";
    let error = launch(Peer::Rte, line, &[]).unwrap_err().to_string();
    assert!(error.ends_with(r#"found ["false", "-v=9"]"#), "{error}");

    let translation = translated(Peer::Rte, line.trim_end_matches(" -v=9"), &[]);
    assert_sets(&translation, "--node-name=b --no-publish --fingerprint=false --poll-interval=1500ms --one-shot");
}

#[test]
fn a_bad_option_is_named_as_it_was_typed() {
    for (peer, line, message) in [
        (Peer::Rte, "--sleep-intervall=1s", "unknown flag --sleep-intervall; did you mean --sleep-interval?"),
        (Peer::Rte, "-sleep-interval=-1s", "-sleep-interval: \"-1s\" is not a duration"),
        (Peer::Rte, "--sysfs", "--sysfs needs a value"),
        (Peer::Rte, "--debug=yes", "--debug: \"yes\" is neither true nor false"),
        (Peer::Rte, "--metrics-mode=tls", "--metrics-mode: \"tls\" is not valid; choose from disabled, http, httptls"),
        (Peer::Rte, "--metrics-mode=HTTP --metrics-port=70000", "--metrics-port: 70000 is not a port number"),
        (Peer::Rte, "--podresources-socket=fake:///x", "--podresources-socket: \"fake:///x\" is not unix:///PATH"),
        (Peer::Nfd, "-oneshot true", "unexpected argument \"true\""),
        (Peer::Nfd, "-kubelet-config-uri=http://a/configz", "-kubelet-config-uri: \"http://a\" is not valid"),
        (Peer::Nfd, "-kubelet-config-uri=file:///no/such", "-kubelet-config-uri: cannot read /no/such"),
    ] {
        let error = launch(peer, line, &[]).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn each_option_without_effect_warns_once_and_is_in_the_manual() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/migration.md")).unwrap();
    let idle = rte::OPTIONS.iter().chain(options::KLOG).filter(|spec| spec.no_effect.is_some());
    for name in idle.map(|spec| spec.name) {
        assert!(manual.contains(&format!("{name}`")), "{name} is not in the manual");
        if !name.contains('.') {
            let warnings = translated(Peer::Rte, &format!("-podreadiness=0 -{name}=1 -{name}=0"), &[]).tasks.warnings;
            assert!(
                matches!(&warnings[..], [only] if only.starts_with(&format!("-{name} has no effect"))),
                "{warnings:?}"
            );
        }
    }
}

#[test]
fn rte_flags_beat_its_files_which_beat_its_environment() {
    let root = folder(&[
        ("daemon/config.yaml", "resourceMonitor: {namespace: a, sysfsRoot: /a}\nnrtUpdater: {hostname: w, typo: 1}"),
        ("daemon/config.yaml.d/2", "resourceMonitor: {namespace: c}\ntopologyExporter: {sleepInterval: 2000000000}"),
        ("daemon/config.yaml.d/1", "resourceMonitor: {namespace: b, podSetFingerprintMethod: ALL}"),
        ("extra/config.yaml", "kubelet: {topologyManagerPolicy: restricted}"),
    ]);
    let variables = [("TOPOLOGY_MANAGER_POLICY", "none"), ("TOPOLOGY_MANAGER_SCOPE", "pod"), ("NODE_NAME", "other")];

    let translation = translated(Peer::Rte, &format!("--sysfs=/flag {}", root.path().display()), &variables);

    assert_sets(&translation, "--sysfs=/flag --namespace=c --poll-interval=2000ms --fingerprint-method=all");
    assert_sets(&translation, "--topology-manager-policy=restricted --topology-manager-scope=pod");
    assert_sets(&translation, "--node-name=w --owner=false");
    assert!(translation.tasks.warnings[0].ends_with("nrtUpdater.typo has no effect: there is no such key"));
}

#[test]
fn exclude_lists_keep_this_nodes_entries_in_any_letter_case() {
    let lists = "{'*': [memory], n1: [a.com/x], n2: [cpu], n3: }";
    let pods = "[{namespacePattern: 'kube-*', namePattern: '*'}, {namePattern: lonely}]";
    let (rte, nfd) = (format!("resourceexclude: {lists}\npodExclude: {pods}"), format!("ExcludeList: {lists}"));
    let files = folder(&[("rte", &rte), ("nfd", &nfd)]);
    let excluded = |peer, file| {
        let line = format!("-config {}", files.path().join(file).display());
        translated(peer, &line, &[("NODE_NAME", "n1")]).arguments(|flag| !flag.starts_with("exclude"))
    };

    assert_eq!(excluded(Peer::Nfd, "nfd"), ["--exclude=*=memory", "--exclude=*=a.com/x"]);
    assert_eq!(excluded(Peer::Rte, "rte"), ["--exclude=*=memory", "--exclude=*=a.com/x", "--exclude-pod=kube-*/*"]);
}

#[test]
fn a_bad_value_in_a_file_is_named_with_its_path() {
    let files = folder(&[("nfd", "excludeList: {n1: memory}")]);
    let error = launch(Peer::Nfd, &format!("-config={}/nfd", files.path().display()), &[]).unwrap_err().to_string();
    assert!(error.contains("/nfd: excludeList.n1: invalid type"), "{error}");
}

#[test]
fn the_dump_has_rte_s_keys_and_can_end_the_program() {
    let dumped = launch(Peer::Rte, "--dump-config=.andexit --sleep-interval=10s", &[("METRICS_PORT", "9")]).unwrap();
    let exporter = &serde_saphyr::from_str::<serde_json::Value>(&dumped.output).unwrap()["topologyExporter"];
    assert!(dumped.agent.is_none());
    assert_eq!([&exporter["sleepInterval"], &exporter["metricsPort"]], [&json!(10_000_000_000u64), &json!(2112)]);
}

#[test]
fn nfd_asks_the_kubelet_at_the_nodes_address() {
    let translation = translated(Peer::Nfd, "-watch-namespace=*", &[("NODE_ADDRESS", "fd00::1")]);
    assert_sets(&translation, "--kubelet-url=https://[fd00::1]:10250 --fingerprint-method=all");
    assert_eq!(translation.arguments(|flag| flag != "namespace"), [""; 0]);
}

#[test]
fn nfd_s_older_port_flags_bring_the_grpc_probe() {
    let ports = |line| {
        let PeerTasks { endpoint, grpc_health, .. } = translated(Peer::Nfd, line, &[]).tasks;
        [endpoint.map(|endpoint| endpoint.address), grpc_health].map(|address| address.map(|address| address.port()))
    };
    assert_eq!(ports(""), [Some(8080), None]);
    assert_eq!(ports("-metrics=9"), [Some(9), Some(8082)]);
    assert_eq!(ports("-metrics=0 -grpc-health=7"), [None, Some(7)]);
}

#[test]
fn named_cipher_suites_narrow_tls_1_2_alone() {
    let names = ["TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", "TLS_AES_128_GCM_SHA256", "TLS_RSA_WITH_AES_128_CBC_SHA"];
    let (suites, unknown) = Tls::choose_suites(true, &names);
    assert_eq!((suites.len(), unknown), (4, vec![names[2]]));
    assert_eq!(Tls::choose_suites(false, &names).0.len(), 3);
}
