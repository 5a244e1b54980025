//! `scan` on the bundled fixtures.

use std::fs;

use serde_json::Value;

use crate::program::{Scratch, TWO_SOCKETS, attribute, in_repository, numawatch};

#[test]
fn with_no_configuration_each_flag_tells_only_of_itself() {
    let node = Scratch::copy_of(TWO_SOCKETS);
    node.write("config.yaml", "");
    for (flag, expected) in [
        ("--topology-manager-policy=restricted", [Some("restricted"), None]),
        ("--topology-manager-scope=pod", [None, Some("pod")]),
    ] {
        let outcome = numawatch(&["scan", "--from", node.path(), "-o", "json", flag]);

        assert!(outcome.stderr.contains("configuration was not found"), "{}", outcome.stderr);
        let object = outcome.json();
        assert_eq!(["topologyManagerPolicy", "topologyManagerScope"].map(|name| attribute(&object, name)), expected);
    }
}

#[test]
fn the_readme_shows_what_its_first_command_prints() {
    let printed = numawatch(&["scan", "--from", TWO_SOCKETS]);
    assert_eq!(printed.stderr, "");

    let (readme, page) = (fs::read_to_string(in_repository("README.md")).unwrap(), printed.text());
    // That command builds without the hwloc feature, whose table comes last.
    let page = page.split("\nNUMA  PCI DEVICE").next().unwrap();

    assert!(readme.contains(&format!("scan --from {TWO_SOCKETS}\n{page}```")), "README.md should show:\n{page}");
}

#[test]
fn yaml_and_json_are_the_same_object() {
    let json = numawatch(&["scan", "--from", TWO_SOCKETS, "-o", "json"]).json();
    let yaml = numawatch(&["scan", "--from", TWO_SOCKETS, "-o", "yaml"]).text();

    assert_eq!(json["kind"], "NodeResourceTopology");
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), json);
}

#[test]
fn sparse_node_ids_give_zones_without_gaps_and_tables_show_the_kernels() {
    let arguments = ["scan", "--from", "sysfs-fixtures/sparse-gpu-nodes"];
    let object = numawatch(&[&arguments[..], &["-o", "json"]].concat()).json();
    let zones = object["zones"].as_array().unwrap();

    assert_eq!(Vec::from_iter(zones.iter().map(|zone| &zone["name"])), ["node-0", "node-1", "node-2", "node-3"]);
    assert_eq!(Vec::from_iter(zones.iter().map(|zone| &zone["attributes"][0]["value"])), ["0", "8", "252", "253"]);
    assert!(numawatch(&arguments).text().contains("252  node-2"));
}

#[test]
fn a_name_cannot_send_codes_to_the_terminal() {
    let page = numawatch(&["scan", "--from", TWO_SOCKETS, "--node-name", "a\x1b[2Jb"]).text();

    assert!(page.contains("[2Jb") && !page.contains('\x1b'), "{page}");
}

#[cfg(not(feature = "hwloc"))]
#[test]
fn a_build_without_hwloc_says_how_to_get_it() {
    numawatch(&["scan", "--from-xml", "machine.xml"]).fails_with(&["--features hwloc"]);
}
