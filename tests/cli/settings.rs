//! Flags, the environment and the config file.

use serde_json::Value;

use crate::program::{Outcome, Scratch, TWO_SOCKETS, attribute, numawatch_with, resource_names};

fn scan_with(config: impl AsRef<[u8]>, variables: &[(&str, &str)], flags: &[&str]) -> Outcome {
    let scratch = Scratch::new();
    let file = scratch.write("numawatch.yaml", config);
    numawatch_with(variables, &[&["scan", "--from", TWO_SOCKETS, "-o", "json", "--config", &file], flags].concat())
}

fn scan(config: impl AsRef<[u8]>) -> Outcome {
    scan_with(config, &[], &[])
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let name = |variables: &[(&str, &str)], flags: &[&str]| -> Value {
        scan_with("nodeName: file", variables, flags).json()["metadata"]["name"].take()
    };

    assert_eq!(name(&[], &[]), "file");
    assert_eq!(name(&[("NUMAWATCH_NODE_NAME", "")], &[]), "file");
    assert_eq!(name(&[("NUMAWATCH_NODE_NAME", "variable")], &[]), "variable");
    assert_eq!(name(&[("NUMAWATCH_NODE_NAME", "variable")], &["--node-name", "flag"]), "flag");
}

#[test]
fn the_exclude_list_applies_to_this_node_and_to_every_node() {
    let config = "nodeName: a\nexclude:\n  '*': [memory]\n  a: [hugepages-1Gi]\n  b: [cpu]\n";

    let object = scan(config).json();

    let names = resource_names(&object);
    assert!(names.contains(&"cpu") && !names.contains(&"memory") && !names.contains(&"hugepages-1Gi"), "{names:?}");
}

#[test]
fn files_as_people_save_them_give_the_same_object() {
    let clean = scan("fingerprintMethod: all\nexclude: [memory]\n").json();
    assert_eq!(attribute(&clean, "nodeTopologyPodsFingerprintMethod"), Some("all"));

    for saved in [
        "\u{feff}# ours\r\nfingerprintMethod: all # why\r\nexclude:\r\n  - memory\r\n",
        "---\nfingerprintMethod: all\n---\nexclude: memory\nstatusFile:\n",
        r#"{"fingerprintMethod": "all", "exclude": ["memory"]}"#,
    ] {
        assert_eq!(scan(saved).json(), clean, "{saved:?}");
    }
}

#[test]
fn the_fingerprint_can_be_switched_off_in_each_way() {
    for outcome in [
        scan("fingerprint: false"),
        scan_with("", &[("NUMAWATCH_FINGERPRINT", "false")], &[]),
        scan_with("", &[], &["--fingerprint=false"]),
    ] {
        let object = outcome.json();
        assert_eq!(attribute(&object, "nodeTopologyPodsFingerprint"), None);
        assert_eq!(object["metadata"].get("annotations"), None);
    }
}

#[test]
fn one_file_serves_several_commands() {
    assert_eq!(scan("pollInterval: 10s\nlisten: ':9110'").json(), scan("").json());
}

/// A command checks each key and value of the file before it prints its help, which then shows them as defaults.
#[test]
fn a_config_file_of_version_0_1_opens_whole() {
    for (command, default) in [
        ("agent", "20s"),
        ("scan", "published.yaml"),
        ("capture", "node.json"),
        ("fit", "batch/train"),
        ("top", "pool=fast"),
        ("doctor", "pool=fast"),
        ("explain", "/host/proc"),
        ("evict", "0.7"),
        ("unadvertise", "example.com/spare-memory"),
        ("report", "report.json"),
    ] {
        let help = numawatch_with(&[], &[command, "--config", "tests/data/config-0.1.yaml", "--help"]).text();

        assert!(help.contains(&format!(" {default}]")), "{help}");
    }
}

#[test]
fn an_unknown_key_is_an_error_with_a_suggestion() {
    scan("fingerprintMetod: all").fails_with(&["numawatch.yaml", "`fingerprintMetod`", "`fingerprintMethod`"]);
    scan("node-name: a").fails_with(&["`node-name`", "`nodeName`"]);
    scan("zzz: 1").fails_with(&["`zzz`", "--help"]);
}

#[test]
fn a_bad_value_names_its_file_its_key_and_the_choices() {
    scan("fingerprintMethod: some").fails_with(&["numawatch.yaml: fingerprintMethod", "with-exclusive-resources, all"]);
    scan("nodeName: [a, b]").fails_with(&["numawatch.yaml: nodeName", "a single value"]);
    scan("nodeName: a\n  exclude: b").fails_with(&["numawatch.yaml", "line 2"]);
    scan("- nodeName").fails_with(&["numawatch.yaml", "`key: value`"]);
}

#[test]
fn a_file_past_the_limits_is_refused() {
    scan("#".repeat((1 << 20) + 1)).fails_with(&["numawatch.yaml is over the limit of 1Mi"]);
    scan(format!("exclude: {}", "[".repeat(10_000))).fails_with(&["numawatch.yaml"]);
}
