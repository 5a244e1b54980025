//! Holds `src/` to the rooms of docs/architecture.md.

mod paths;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use paths::{Module, Segments};

/// Each room, and the others that it may import.
const ROOMS: [(&str, &str); 10] = [
    ("base", ""),
    ("model", "base"),
    ("decide", "base model"),
    ("sources", "base model"),
    ("serve", "base"),
    ("agent", "base model decide sources serve"),
    ("extender", "base model decide sources serve"),
    ("report", "base model decide sources serve"),
    ("scanner", "base model decide sources"),
    ("cli", "base model decide sources serve agent extender report scanner"),
];
const PURE_ROOMS: [&str; 3] = ["base", "model", "decide"];
/// What touches the world, or depends on the platform.
const IMPURE: &str = "std::fs std::env std::process std::thread std::os std::io::stdin std::time::SystemTime \
    Instant::now Timestamp::now async tokio hyper http tonic rustix inotify fastrand tracing anyhow kube::Client target_os";
const FOR_THE_COMMAND_LINE: &str = "clap print println eprint eprintln";

fn source() -> Vec<Module> {
    paths::modules_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

/// `crate::Error` is `sources::error::Error`, and `crate::agent::Shared` is `agent::state::Shared`.
fn defined_at(import: Segments, modules: &[Module]) -> Segments {
    let re_export = |depth: usize| {
        let item = import.get(depth).filter(|_| !modules.iter().any(|module| module.path == import[..=depth]))?;
        let parent = modules.iter().find(|module| module.path == import[..depth])?;
        let is_child =
            |name: &String| modules.iter().any(|module| module.path.split_last() == Some((name, &parent.path)));
        let name =
            parent.names.iter().find(|name| name.len() > 1 && name.last() == Some(item) && is_child(&name[0]))?;
        Some([&parent.path[..], name].concat())
    };
    re_export(0).or_else(|| re_export(1)).unwrap_or(import)
}

fn trespasses(modules: &[Module]) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for module in modules.iter().filter(|module| module.path.first().is_some_and(|name| name != "main")) {
        let (name, room) = (module.path.join("::"), module.path[0].as_str());
        let Some((_, allowed)) = ROOMS.iter().find(|(known, _)| *known == room) else {
            found.insert(format!("{name} is in no room"));
            continue;
        };
        for import in module.imports().map(|import| defined_at(import, modules)) {
            if let Some(other) =
                import.first().filter(|other| *other != room && !allowed.split(' ').any(|it| it == *other))
            {
                found.insert(format!("{name} imports {other}"));
            }
        }
        let banned = [(IMPURE, PURE_ROOMS.contains(&room)), (FOR_THE_COMMAND_LINE, room != "cli")];
        for path in banned.iter().filter(|(_, applies)| *applies).flat_map(|(paths, _)| paths.split_whitespace()) {
            let wanted: Vec<&str> = path.split("::").collect();
            if module.names.iter().any(|name| name.windows(wanted.len()).any(|part| part == wanted)) {
                found.insert(format!("{name} uses {path}"));
            }
        }
    }
    found
}

/// The modules of a room that import themselves by way of the room's other modules.
fn in_cycles(modules: &[Module]) -> BTreeSet<String> {
    let mut imports = BTreeMap::<Segments, BTreeSet<Segments>>::new();
    for module in modules {
        let Some(own) = module.path.get(..2) else { continue };
        let targets = module.imports().filter_map(|import| Some(defined_at(import, modules).get(..2)?.to_vec()));
        imports.entry(own.to_vec()).or_default().extend(targets.filter(|other| other[0] == own[0] && other != own));
    }
    let leads_back = |start: &Segments| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(module) = pending.pop() {
            pending.extend(imports.get(module).into_iter().flatten().filter(|next| seen.insert(*next)));
        }
        seen.contains(start)
    };
    imports.keys().filter(|module| leads_back(module)).map(|module| module.join("::")).collect()
}

#[test]
fn imports_point_down_and_decisions_are_pure() {
    assert_eq!(trespasses(&source()), BTreeSet::new());
}

#[test]
fn no_modules_import_each_other() {
    assert_eq!(in_cycles(&source()), BTreeSet::new());
}

#[test]
fn an_import_that_points_up_is_found_however_it_is_written() {
    for text in ["use crate::{base::x, sources::y};", "fn f() { super::super::sources::y() }", "use crate::Error;"] {
        let modules = [("lib.rs", "pub use sources::Error;"), ("sources/mod.rs", ""), ("model/a.rs", text)];

        let found = trespasses(&modules.map(|(file, text)| Module::parse(file, text)));

        assert_eq!(found, ["model::a imports sources".to_owned()].into(), "{text}");
    }
}

#[test]
fn a_decision_may_read_a_file_only_in_its_tests() {
    let found = |text| trespasses(&[Module::parse("decide/a.rs", text)]);

    assert_eq!(found("use std::{fmt, fs};"), ["decide::a uses std::fs".to_owned()].into());
    assert_eq!(found("#[cfg(test)] mod tests { use std::fs; }"), BTreeSet::new());
}

#[test]
fn a_cycle_is_found_through_a_re_export() {
    let modules = [
        ("agent/mod.rs", "pub(crate) use a::Thing;"),
        ("agent/a.rs", "use super::b::Other;"),
        ("agent/b/deep.rs", "use crate::agent::Thing;"),
        ("agent/c.rs", "use super::a;"),
    ];

    let found = in_cycles(&modules.map(|(file, text)| Module::parse(file, text)));

    assert_eq!(found, ["agent::a", "agent::b"].map(str::to_owned).into());
}

/// A pattern that matches nothing breaks no build, and only makes the agent larger in memory.
#[test]
fn the_linker_script_names_modules_that_exist() {
    let mangled = |module: &Module| module.path.iter().map(|name| format!("{}{name}", name.len())).collect::<String>();
    let known: BTreeSet<String> = source().iter().map(mangled).collect();
    let script = include_str!("../../release/layout.ld");
    let is_in_a_room = |pattern: &&str| known.iter().any(|name| !name.is_empty() && pattern.starts_with(name));
    let patterns = script.split('*').map(|pattern| pattern.trim_start_matches("9numawatch"));
    let named: Vec<&str> = patterns.filter(is_in_a_room).collect();

    assert!(!named.is_empty());
    assert_eq!(named.into_iter().filter(|name| !known.contains(*name)).collect::<Vec<_>>(), [""; 0]);
}
