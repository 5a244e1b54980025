//! A plan's steps as commands.

use std::path::PathBuf;

use crate::base::text;
use crate::decide::plan::{HOLD, Step};

/// More than anyone would follow by hand.
const MOST_SHOWN: usize = 60;

pub(super) fn apply_command(paths: &[PathBuf], is_recursive: bool, replicas: Option<u16>) -> String {
    let files = text::join(paths.iter().map(|path| format!("-f {}", quoted(&path.to_string_lossy()))), " ");
    let replicas = replicas.map(|count| format!("  # with {count} new of each")).unwrap_or_default();
    format!("kubectl apply {}{files}{replicas}", if is_recursive { "-R " } else { "" })
}

pub(super) fn render(steps: &[Step], apply: &str) -> String {
    let mut page = String::from("Steps:\n");
    for (number, step) in (1..).zip(steps).take(MOST_SHOWN) {
        for (position, line) in lines(step, apply).iter().enumerate() {
            let label = if position == 0 { format!("{number}.") } else { String::new() };
            page += &format!("{label:>4} {}\n", text::printable(line));
        }
    }
    if steps.len() > MOST_SHOWN {
        page += &format!("     ... and {} more, which -o json lists\n", steps.len() - MOST_SHOWN);
    }
    page
}

fn lines(step: &Step, apply: &str) -> Vec<String> {
    let words = |names: &[String]| text::join(names.iter().map(|name| quoted(name)), " ");
    let line = match step {
        Step::Add { nodes, closed, shut_out } => {
            let tolerate = shut_out.iter().map(|owner| format!("Have {owner} tolerate the taint {HOLD}"));
            let taint = if *closed { format!(", joining with the taint {HOLD}:NoSchedule") } else { String::new() };
            let add =
                format!("Add {}{taint}, and wait until the DaemonSets' pods are ready there", text::some_of(nodes));
            return tolerate.chain([add]).collect();
        }
        Step::Cordon { nodes } => format!("kubectl cordon {}", words(nodes)),
        Step::Close { nodes } => format!("kubectl taint node {} {HOLD}:NoSchedule", words(nodes)),
        Step::Open { nodes } => format!("kubectl taint node {} {HOLD}-", words(nodes)),
        Step::Evict { pod } => format!("kubectl delete pod -n {} {}", quoted(&pod.namespace), quoted(&pod.name)),
        Step::Apply => apply.into(),
        Step::Drain { nodes, deletes_empty_dirs } => {
            let flag = if *deletes_empty_dirs { " --delete-emptydir-data" } else { "" };
            format!("kubectl drain {} --ignore-daemonsets{flag}", words(nodes))
        }
        Step::Wait { owners, node: None } => format!("Wait until all pods of {} are ready", text::some_of(owners)),
        Step::Wait { owners, node: Some(node) } => {
            format!("Wait until a new pod of {} is ready on {node}", text::some_of(owners))
        }
        Step::Pass { owner, node, token } => {
            let namespace = owner.namespace.as_ref().map(|name| format!("-n {} ", quoted(name))).unwrap_or_default();
            let patch = format!(
                r#"[{{"op":"add","path":"/spec/tolerations/-","value":{{"key":"{HOLD}","value":"{token}"}}}}]"#
            );
            return vec![
                format!("Let one Pending pod of {owner}, here POD, onto {node}:"),
                format!("kubectl taint node {} {HOLD}={token}:NoSchedule --overwrite", quoted(node)),
                format!("kubectl patch pod {namespace}POD --type=json -p '{patch}'"),
            ];
        }
    };
    vec![line]
}

/// Names come from a file that anyone may have written, and these lines get pasted into a shell.
fn quoted(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_./".contains(letter);
    if word.chars().all(is_plain) { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
