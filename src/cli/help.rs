//! Every command's help leads with examples. A test parses each of them.

use clap::Command;

use super::typed;

const TEMPLATE: &str = "{about}\n\n{before-help}{usage-heading} {usage}\n\n{all-args}{after-help}";

/// Each with what it is for. The first word is the command.
const EXAMPLES: &[(&str, &str)] = &[
    ("top", "What is free in each zone of each node"),
    ("top --node worker-0", "One node, and which pod holds what"),
    ("top -l pool=gpu --watch", "Some nodes, as they change"),
    ("fit -f web.yaml", "Which nodes would admit it"),
    ("fit -f web.yaml --node worker-0", "One node's verdict in full, and what would fit"),
    ("fit -f manifests/ --replicas 20", "How many copies fit"),
    ("fit --pod shop/web-0", "Why a pod was rejected, or is Pending"),
    ("plan room web.yaml", "Which pods to move so that it fits"),
    ("plan drain worker-0", "Where its pods would go"),
    ("plan drain --any-one", "Whether each node could be lost"),
    ("plan config kubelet.yaml -l pool=gpu", "What this configuration would do to their pods"),
    ("plan nodes web.yaml --like worker-0", "How many more such nodes it needs"),
    ("doctor", "The cluster, or this node if it is one"),
    ("doctor --node worker-0", "One node's kubelet and object"),
    ("doctor pod shop/web-0", "Why it was rejected or waits, or whether it is aligned"),
    ("explain --node worker-0", "Where its memory and CPU go"),
    ("explain --node worker-0 --limit-range", "Limits for the containers that have none"),
    ("scan --node worker-0", "Its layout, and what is free"),
    ("scan --node worker-0 --diff", "Where the published object differs, and why"),
    ("scan -o yaml", "The object that an agent here would publish"),
    ("capture --node worker-0 > node.json", "For a bug report, or for --from node.json"),
    ("capture --pod shop/web-0 > then.json", "Its node as it was when that pod was rejected"),
    ("capture -A > cluster.json", "The whole cluster, for plan --from"),
    ("report --output-file report.json", "The whole report"),
    ("report --zones -o table", "A summary, with what is stranded"),
    ("evict --node worker-0", "Who would go now, and why"),
    ("evict --from node.json --reclaimed-share 0.5", "The same under another policy"),
    ("agent --listen :9110", "Publish, and serve metrics and probes"),
    ("agent --no-publish", "Print what it would publish"),
    ("extender --listen 127.0.0.1:9120", "Beside the kube-scheduler that calls it"),
    ("unadvertise", "After the agents have stopped advertising"),
    ("handover --to /handover", "Beside an agent that has --kubelet-dir /handover"),
    ("version", "This program's, and each agent's"),
    ("completions bash", "For a file in bash-completion's folder"),
];

pub(super) fn arrange(definition: Command) -> Command {
    let program = definition.get_bin_name().unwrap_or(definition.get_name()).to_owned();
    definition.mut_subcommands(|command| {
        let (examples, unused) = (examples(&program, command.get_name()), typed::without_use(command.get_name()));
        let command = command.help_template(TEMPLATE).before_help(examples);
        command.mut_args(|flag| {
            if flag.get_long().is_some_and(|name| unused.contains(&name)) { flag.hide(true) } else { flag }
        })
    })
}

fn examples_of(command: &str) -> impl Iterator<Item = &'static (&'static str, &'static str)> + Clone {
    EXAMPLES.iter().filter(move |(line, _)| line.split(' ').next() == Some(command))
}

fn examples(program: &str, command: &str) -> String {
    let width = examples_of(command).map(|(line, _)| line.len()).max().unwrap_or_default();
    let lines = examples_of(command).map(|(line, purpose)| format!("\n  {program} {line:width$}  # {purpose}"));
    format!("Examples:{}", lines.collect::<String>())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_command_has_examples_and_each_of_them_parses() {
        for command in Cli::command().get_subcommands().map(Command::get_name) {
            assert!(examples_of(command).next().is_some(), "add an example of {command} to EXAMPLES");
        }
        for (line, _) in EXAMPLES {
            let words = line.split(' ').take_while(|word| *word != ">");
            Cli::command().no_binary_name(true).try_get_matches_from(words).unwrap();
        }
    }
}
