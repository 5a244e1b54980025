//! A flag is honoured or refused, never ignored. This tries each flag that `--help` lists on a saved node.

use std::collections::BTreeSet;

use crate::program::{FULL_SNAPSHOT, Scratch, TWO_SOCKETS, numawatch, numawatch_with};

const WORKLOADS: &str = "tests/data/workloads.yaml";
const COMMANDS: [&[&str]; 7] =
    [&["scan"], &["capture"], &["fit", WORKLOADS], &["top"], &["doctor"], &["explain"], &["evict"]];

/// A value that should make a difference, for each flag that takes one. SCRATCH is a folder of files for them.
const VALUES: &[(&str, &str)] = &[
    ("--cgroup-root", "SCRATCH"),
    ("--config", "SCRATCH/absent.yaml"),
    ("--configz", "off"),
    ("--context", "other"),
    ("--diff", "tests/data/published.yaml"),
    ("--eviction-charge", "requests"),
    ("--eviction-hard", "memory=0.5"),
    ("--eviction-skip-zero", "cpu"),
    ("--eviction-soft", "memory=0.5"),
    ("--exclude", "memory"),
    ("--exclude-pod", "default/db"),
    ("--filename", WORKLOADS),
    ("--fingerprint", "false"),
    ("--fingerprint-method", "all"),
    ("--from-xml", "SCRATCH/machine.xml"),
    ("--informer-mode", "Shared"),
    ("--kubeconfig", "SCRATCH/kubeconfig"),
    ("--kubelet-ca", "SCRATCH/ca.crt"),
    ("--kubelet-config", "SCRATCH/kubelet.yaml"),
    ("--kubelet-config-dir", "SCRATCH"),
    ("--kubelet-dir", "SCRATCH"),
    ("--kubelet-url", "https://127.0.0.1:1"),
    ("--namespace", "other"),
    ("--node", "other"),
    ("--node-name", "other"),
    ("--output", "yaml"),
    ("--pod", "db"),
    ("--podresources-socket", "SCRATCH/kubelet.sock"),
    ("--procfs", "SCRATCH"),
    ("--reclaimed-cpu-resource", "example.com/spare"),
    ("--reclaimed-memory-resource", "example.com/spare"),
    ("--reclaimed-share", "0.5"),
    ("--replicas", "3"),
    ("--selector", "pool=fast"),
    ("--sysfs", "SCRATCH"),
    ("--to-xml", "SCRATCH/machine.xml"),
    ("--topology-manager-policy", "best-effort"),
    ("--topology-manager-scope", "pod"),
];

/// These are honoured, and act on what this node lacks: a manager that is off, a warning, a long list and so on.
const WITH_NOTHING_TO_ACT_ON: &[&str] = &[
    "scan --omit-unmanaged-memory",
    "fit --recursive",
    "doctor --strict",
    "explain --all",
    "evict --evict-bare-pods",
    "evict --eviction-charge",
    "evict --eviction-skip-zero",
    "evict --kubelet-config",
];

/// Each flag, and whether it takes a value.
fn flags_of(command: &str) -> BTreeSet<(String, bool)> {
    let help = numawatch(&[command, "--help"]).text();
    let is_flag = |line: &&str| line.starts_with("      --") || line.starts_with("  -");
    let flag = |line: &str| {
        let mut words = line[6..].split(' ');
        (words.next().unwrap().to_owned(), words.next().is_some_and(|word| word.contains('<')))
    };
    help.lines().filter(is_flag).map(flag).filter(|(name, _)| name != "--help" && name != "--from").collect()
}

#[test]
fn every_flag_changes_the_result_or_is_refused_by_name() {
    let scratch = Scratch::new();
    scratch.write("kubelet.yaml", "topologyManagerPolicy: best-effort\nsystemReserved: {memory: 1Gi}\n");
    // A flag that one command hides may still be accepted by it.
    let shared = &(&flags_of("scan") & &flags_of("top")) | &(&flags_of("explain") & &flags_of("top"));
    let mut ignored = Vec::new();
    for command in COMMANDS {
        let run = |flag: &[&str]| numawatch(&[command, &["--from", FULL_SNAPSHOT], flag].concat());
        let plain = run(&[]);
        for (flag, takes_value) in &flags_of(command[0]) | &shared {
            let value = VALUES
                .iter()
                .find(|(name, _)| *name == flag)
                .map(|(_, value)| value.replace("SCRATCH", scratch.path()));
            assert_eq!(value.is_some(), takes_value, "{flag} needs an entry in VALUES");

            let outcome = run(&[&value.as_ref().map_or(flag.clone(), |value| format!("{flag}={value}"))]);

            let is_named = outcome.stderr.contains(&flag) || value.is_some_and(|value| outcome.stderr.contains(&value));
            let is_heeded = if outcome.stdout.is_empty() { is_named } else { outcome.stdout != plain.stdout };
            if !is_heeded && !WITH_NOTHING_TO_ACT_ON.contains(&format!("{} {flag}", command[0]).as_str()) {
                ignored.push(format!("{} {flag}: {}", command[0], outcome.stderr));
            }
        }
    }
    assert_eq!(ignored, [""; 0]);
}

#[test]
fn a_setting_that_is_meant_for_other_commands_is_no_error() {
    let variables = [("NUMAWATCH_PROCFS", "/host/proc"), ("NUMAWATCH_KUBELET_DIR", "/host/kubelet")];

    assert_eq!(numawatch_with(&variables, &["scan", "--from", TWO_SOCKETS]).status, Some(0));
}

#[test]
fn help_leads_with_examples() {
    let help = numawatch(&["fit", "--help"]).text();

    let places = ["Examples:\n  numawatch fit -f", "--filename", "--node <", "Cluster:", "--kubelet-dir"];
    assert!(places.map(|part| help.find(part).unwrap()).is_sorted(), "{help}");
}

#[test]
fn version_needs_no_cluster() {
    let version = env!("CARGO_PKG_VERSION");

    assert_eq!(numawatch(&["version"]).text(), format!("Client:  {version}\n"));
    assert_eq!(numawatch(&["version", "--client", "-o", "json"]).json()["version"], version);
}

#[test]
fn the_agent_refuses_a_flag_that_its_mode_has_no_use_for() {
    let scratch = Scratch::new();
    let one_shot = ["agent", "--one-shot", "--no-publish", "--kubelet-dir", scratch.path(), "--sysfs", scratch.path()];

    for flag in ["--eviction-hard=cpu=2", "--eviction-pause=1m", "--poll-interval=1m", "--listen=off", "--owner=false"]
    {
        let name = flag.split('=').next().unwrap();
        numawatch(&[&one_shot[..], &[flag]].concat()).fails_with(&[&format!("{name} has no effect")]);
    }
}
