//! Finds the paths that a source file names, outside its tests.

use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

pub type Segments = Vec<String>;

pub struct Module {
    /// From the crate's root: `decide/ledger/mod.rs` is `[decide, ledger]`.
    pub path: Segments,
    /// Each path as it is written. A `use` tree gives one for each leaf, and a lone word is a path too.
    pub names: Vec<Segments>,
}

impl Module {
    pub fn parse(file: &str, source: &str) -> Self {
        let segments = file.trim_end_matches(".rs").split('/').filter(|name| !["mod", "lib"].contains(name));
        let mut names = Vec::new();
        collect(source.parse().expect(file), &[], &mut names);
        Self { path: segments.map(str::to_owned).collect(), names }
    }

    /// The paths that lead into this crate, from its root.
    pub fn imports(&self) -> impl Iterator<Item = Segments> {
        self.names.iter().filter_map(|name| match name.iter().take_while(|segment| *segment == "super").count() {
            0 => name.strip_prefix(&["crate".to_owned()]).map(<[_]>::to_vec),
            steps => Some([&self.path[..self.path.len().saturating_sub(steps)], &name[steps..]].concat()),
        })
    }
}

pub fn modules_under(root: &Path) -> Vec<Module> {
    let pattern = format!("{}/**/*.rs", glob::Pattern::escape(&root.to_string_lossy()));
    let read = |file: &Path| {
        let name = file.strip_prefix(root).expect("it is under the root").to_string_lossy().replace('\\', "/");
        Module::parse(&name, &fs::read_to_string(file).expect("a source file can be read"))
    };
    let is_test = |module: &Module| module.path.iter().any(|name| name == "tests" || name == "testing");
    let files = glob::glob(&pattern).expect("the pattern is valid").flatten();
    files.map(|file| read(&file)).filter(|module| !is_test(module)).collect()
}

fn collect(tokens: TokenStream, prefix: &[String], found: &mut Vec<Segments>) {
    let mut tokens = tokens.into_iter();
    let mut path = Segments::new();
    let mut colons = 0;
    while let Some(token) = tokens.next() {
        if matches!(&token, TokenTree::Punct(punct) if punct.as_char() == ':') {
            colons += 1;
            continue;
        }
        if std::mem::take(&mut colons) != 2 && !path.is_empty() {
            found.push([prefix, &std::mem::take(&mut path)].concat());
        }
        match token {
            TokenTree::Ident(word) => path.push(word.to_string()),
            TokenTree::Group(group) if group.stream().to_string().replace(' ', "") == "cfg(test)" => {
                tokens.find(ends_item);
            }
            TokenTree::Group(group) => collect(group.stream(), &[prefix, &std::mem::take(&mut path)].concat(), found),
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
    }
    found.extend((!path.is_empty()).then(|| [prefix, &path].concat()));
}

fn ends_item(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        TokenTree::Punct(punct) => punct.as_char() == ';',
        TokenTree::Ident(_) | TokenTree::Literal(_) => false,
    }
}
