//! What the `hwloc` feature adds to `scan`.

use std::fs;

use crate::program::{Outcome, Scratch, TWO_SOCKETS, numawatch, numawatch_with};

const DEVICES: &str = " \
0 0000:31:00.0 network 8086:1592 \
0 0000:4b:00.0 graphics 10de:27b8 \
0 0000:65:00.0 graphics 10de:27b8 \
1 0000:b1:00.0 network 8086:1592 \
1 0000:ca:00.0 graphics 10de:27b8 \
1 0000:e3:00.0 graphics 10de:27b8";

fn words(outcome: Outcome) -> String {
    Vec::from_iter(outcome.text().split_whitespace()).join(" ")
}

fn exported() -> String {
    let scratch = Scratch::new();
    let file = scratch.write("machine.xml", "");
    numawatch(&["scan", "--from", TWO_SOCKETS, "--to-xml", &file]).text();
    fs::read_to_string(file).unwrap()
}

/// With hwloc's own parser, which is stricter than the libxml2 plugin that only some hosts have.
fn import(xml: &str) -> Outcome {
    numawatch_with(&[("HWLOC_LIBXML", "0")], &["scan", "--from-xml", &Scratch::new().write("machine.xml", xml)])
}

#[test]
fn each_pci_device_is_shown_in_its_zone() {
    let page = words(numawatch(&["scan", "--from", TWO_SOCKETS]));
    assert!(page.ends_with(DEVICES), "{page}");
}

#[test]
fn an_exported_machine_reads_back_with_its_zones_and_devices() {
    let page = words(import(&exported()));
    for expected in [
        "Node: machine ",
        " 0 node-0 0 0-11,24-35 12 1 10 21 ",
        " 1 node-1 1 12-23,36-47 12 1 21 10 ",
        " memory 128Gi ",
        " hugepages-1Gi 32Gi ",
        DEVICES,
    ] {
        assert!(page.contains(expected), "{expected:?} is not in: {page}");
    }
}

#[test]
fn files_as_people_save_them_read_alike() {
    let xml = exported();
    let clean = import(&xml).text();
    for saved in [
        format!("\u{feff}{}", xml.replace('\n', "\r\n")),
        format!("\n\n{xml}\n\n"),
        xml.replace('\n', ""),
        xml.replace('\n', " <!-- not a <topology> -->\n"),
    ] {
        assert_eq!(import(&saved).text(), clean);
    }
}

#[test]
fn deep_nesting_is_refused_even_with_closing_tags_in_comments() {
    import(&format!("<topology>{}", "<object><!-- </object> -->".repeat(100_000))).fails_with(&["nests more than 64"]);
}

#[test]
fn a_file_that_is_not_a_whole_machine_is_named() {
    let xml = exported();
    for broken in ["", "zones: []", "<topology/>", &xml[..xml.len() / 2], &"<object>".repeat(100_000)] {
        import(broken).fails_with(&["machine.xml: "]);
    }
}

#[test]
fn a_root_that_hwloc_cannot_read_is_never_taken_for_this_host() {
    let not_named_sys = Scratch::copy_of(&format!("{TWO_SOCKETS}/sys"));
    let file = not_named_sys.write("machine.xml", "");
    numawatch(&["scan", "--from", not_named_sys.path(), "--to-xml", &file]).fails_with(&["hwloc cannot read"]);
}
