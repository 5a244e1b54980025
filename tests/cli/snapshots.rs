//! `capture` and `--from`.

use serde_json::Value;

use crate::program::{FULL_SNAPSHOT, Scratch, TWO_SOCKETS, in_repository, numawatch};

fn object_from(source: &str) -> Value {
    numawatch(&["scan", "--from", source, "-o", "json"]).json()
}

fn captured() -> String {
    numawatch(&["capture", "--from", TWO_SOCKETS]).text()
}

#[test]
fn a_snapshot_replays_as_its_source_however_it_was_saved() {
    let (scratch, snapshot) = (Scratch::new(), captured());
    let windows = format!("\u{feff}{}", snapshot.replace('\n', "\r\n"));
    let powershell: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();

    for saved in [snapshot.as_bytes(), windows.as_bytes(), &powershell] {
        assert_eq!(object_from(&scratch.write("node.json", saved)), object_from(TWO_SOCKETS));
    }
}

/// The files are from a real kubelet and API server. They stand for what users have stored, so never rewrite them.
#[test]
fn a_version_1_snapshot_opens_whole() {
    for (file, free_cpus) in [("tests/data/snapshot-v1.json", ["1", "4"]), (FULL_SNAPSHOT, ["5", "2"])] {
        let stored: Value = serde_json::from_slice(&std::fs::read(in_repository(file)).unwrap()).unwrap();

        let object = object_from(file);

        assert_eq!(numawatch(&["capture", "--from", file]).json(), stored);
        assert_eq!([0, 1].map(|zone| &object["zones"][zone]["resources"][0]["available"]), free_cpus);
    }
}

#[test]
fn a_snapshot_of_another_version_says_what_to_do() {
    let scratch = Scratch::new();
    let newer = scratch.write("newer.json", captured().replacen("\"version\": 1", "\"version\": 2", 1));

    numawatch(&["scan", "--from", &newer]).fails_with(&["newer.json", "version 2", "upgrade"]);
}

#[test]
fn a_malformed_snapshot_is_named_with_its_field() {
    let (scratch, snapshot) = (Scratch::new(), captured());
    let scan = |content: &str| numawatch(&["scan", "--from", &scratch.write("node.json", content)]);
    let mut backwards: Value = serde_json::from_str(&snapshot).unwrap();
    backwards["allocatable"]["cpus"] = "7-4".into();

    scan(&backwards.to_string()).fails_with(&["node.json: allocatable.cpus"]);
    scan(&snapshot[..snapshot.len() / 2]).fails_with(&["node.json", "numawatch capture"]);
    scan("").fails_with(&["node.json", "numawatch capture"]);
    scan(&"[".repeat(100_000)).fails_with(&["node.json"]);
}

#[test]
fn an_endless_snapshot_is_refused_at_the_limit() {
    numawatch(&["scan", "--from", "/dev/zero"]).fails_with(&["/dev/zero is over the limit of 32Mi"]);
}
