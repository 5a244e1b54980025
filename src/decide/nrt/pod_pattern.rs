//! Pods chosen by namespace and name.

use std::str::FromStr;

use glob::Pattern;

use crate::model::kubelet::PodName;

/// `NAMESPACE/NAME`, each a shell pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PodPattern {
    namespace: Pattern,
    name: Pattern,
}

impl PodPattern {
    pub(super) fn matches(&self, pod: &PodName) -> bool {
        self.namespace.matches(&pod.namespace) && self.name.matches(&pod.name)
    }
}

impl FromStr for PodPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Go's spellings: `[^a]` negates, `**` is `*`, and a backslash can only escape what no name has.
        let compile = |part: &str| {
            let mut characters: Vec<char> = part.replace("[^", "[!").replace('\\', "").chars().collect();
            characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
            Pattern::new(&String::from_iter(characters)).map_err(|error| error.msg)
        };
        match text.split_once('/') {
            Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() => {
                Ok(Self { namespace: compile(namespace)?, name: compile(name)? })
            }
            _ => Err("expected NAMESPACE/NAME, such as kube-system/* or */debug-*"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::pod_name;

    #[test]
    fn both_halves_must_match() {
        let matches = |pattern: &str| pattern.parse::<PodPattern>().unwrap().matches(&pod_name("infra/db-1"));
        assert_eq!(["*/*", "in**/db-?", "infra/db-[0-9]", "infra/db-[^2]"].map(matches), [true; 4]);
        assert_eq!(["infra/db", "default/*", "infra/db-[^1]"].map(matches), [false; 3]);
        assert!(["db", "/db", "infra/[a"].iter().all(|pattern| pattern.parse::<PodPattern>().is_err()));
    }
}
