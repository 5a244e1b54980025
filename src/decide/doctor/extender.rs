//! Whether a scheduler is set up to ask the extender, in a way that keeps its promise.

use serde_json::Value;

use super::Finding;
use crate::base::documents;
use crate::base::text::some_of;
use crate::base::units::parse_duration;
use crate::model::rules::Version;

const CHECK: &str = "extender";
/// Up to this many nodes, a scheduler looks at them all whatever its configuration.
const ALWAYS_SEARCHED: usize = 100;
const SHORTEST_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct ExtenderSetup {
    pub configs: Vec<ExtenderConfig>,
    /// The chart's scheduler.
    pub deployment: Option<SchedulerDeployment>,
    pub server_version: Option<Version>,
    /// Unbound pods with `schedulerName: numawatch`.
    pub ignored_pods: Vec<String>,
    /// Namespaces that opt in by label, though no policy acts on the label.
    pub labelled_in_vain: Vec<String>,
    /// Nodes whose object lacks the managers' state.
    pub coarse_nodes: Vec<String>,
    pub node_count: usize,
}

#[derive(Debug)]
pub(crate) struct SchedulerDeployment {
    pub namespace: String,
    /// Whether any replica is.
    pub is_ready: bool,
    /// By its image's tag.
    pub version: Option<Version>,
}

/// A scheduler's configuration that names our extender.
#[derive(Debug)]
pub(crate) struct ExtenderConfig {
    /// The ConfigMap.
    place: String,
    extender: Value,
    searches_all_nodes: bool,
}

impl ExtenderConfig {
    /// Ours is known by its default port or by its name.
    pub(crate) fn found_in(place: &str, text: &str) -> Option<Self> {
        let documents = text.contains("urlPrefix").then(|| documents::all(place.as_ref(), text).ok())??;
        documents.iter().find_map(|config| {
            let is_ours = |extender: &&Value| {
                extender["urlPrefix"].as_str().is_some_and(|url| url.contains(":9120") || url.contains("numawatch"))
            };
            let extender = config["extenders"].as_array()?.iter().find(is_ours)?.clone();
            let share_of =
                |profile: &Value| [profile, config].iter().find_map(|each| each["percentageOfNodesToScore"].as_u64());
            let profiles = config["profiles"].as_array().filter(|profiles| !profiles.is_empty());
            let mut shares = profiles.map_or(std::slice::from_ref(config), Vec::as_slice).iter().map(share_of);
            Some(Self { place: place.into(), extender, searches_all_nodes: shares.all(|share| share == Some(100)) })
        })
    }

    fn findings(&self, node_count: usize) -> impl Iterator<Item = Finding> {
        let extender = &self.extender;
        let lacks = |verb: &str| extender[format!("{verb}Verb")] != verb;
        let timeout = extender["httpTimeout"].as_str().and_then(|text| parse_duration(text).ok());
        let faults = [
            (lacks("filter"), "pods are not filtered by zone", "filterVerb: filter"),
            (lacks("bind"), "two pods can be given the same room", "bindVerb: bind"),
            (lacks("preempt"), "a preemption can kill pods in vain", "preemptVerb: preempt"),
            (extender["nodeCacheCapable"] != true, "the extender cannot read the requests", "nodeCacheCapable: true"),
            (extender["ignorable"] == true, "a pod that the extender refuses is bound anyway", "ignorable: false"),
            (
                extender["managedResources"].as_array().is_some_and(|resources| !resources.is_empty()),
                "pods that ask only for CPUs and memory bypass the extender",
                "managedResources: []",
            ),
            (
                timeout.is_some_and(|timeout| !timeout.is_zero() && timeout < SHORTEST_TIMEOUT),
                "the scheduler gives up on binds that wait their turn",
                "httpTimeout: 10s",
            ),
            (
                !self.searches_all_nodes && node_count > ALWAYS_SEARCHED,
                "a pod can stay Pending while a node outside the scheduler's sample has room",
                "percentageOfNodesToScore: 100",
            ),
        ];
        faults.into_iter().filter(|(applies, ..)| *applies).map(|(_, harm, setting)| {
            Finding::problem(
                CHECK,
                format!("with the configuration in {}, {harm}", self.place),
                format!("Set `{setting}` there"),
            )
        })
    }
}

impl ExtenderSetup {
    pub(crate) fn exists(&self) -> bool {
        self.deployment.is_some() || !self.configs.is_empty()
    }

    /// None if nothing in the cluster expects the extender.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.configs.iter().flat_map(|config| config.findings(self.node_count)));
        findings.extend(self.deployment.as_ref().and_then(|deployment| deployment.finding(self.server_version)));
        if !self.exists() && !self.ignored_pods.is_empty() {
            let message = format!(
                "no scheduler named numawatch was found, and these wait for it: {}",
                some_of(&self.ignored_pods)
            );
            findings.push(Finding::problem(CHECK, message, "Install the chart with scheduler.enabled=true"));
        }
        if !self.labelled_in_vain.is_empty() {
            findings.push(Finding::problem(
                CHECK,
                format!(
                    "no admission policy acts on the label numawatch.io/scheduler of {}",
                    some_of(&self.labelled_in_vain)
                ),
                "Upgrade the release with scheduler.enabled=true on a cluster that serves MutatingAdmissionPolicy, \
                 or give the pods `schedulerName: numawatch`",
            ));
        }
        if self.exists() && !self.coarse_nodes.is_empty() {
            let message = "the object lacks the managers' state, so the extender has no verdict here";
            let fix = "Publish with the numawatch agent of this version, and not in NFD's place";
            findings.push(Finding { nodes: self.coarse_nodes.clone(), ..Finding::warning(CHECK, message, fix) });
        }
        if self.exists() && findings.is_empty() {
            findings
                .push(Finding::ok(CHECK, "a scheduler is set up to ask it, and each object gives an exact verdict"));
        }
        findings
    }
}

impl SchedulerDeployment {
    fn finding(&self, server: Option<Version>) -> Option<Finding> {
        if !self.is_ready {
            let fix =
                format!("Read `kubectl logs -n {} deployment/numawatch-scheduler --all-containers`", self.namespace);
            return Some(Finding::problem(
                CHECK,
                "no replica of the scheduler is ready, so its pods stay Pending",
                fix,
            ));
        }
        let (ours, server) = self.version.zip(server).filter(|(ours, server)| ours != server)?;
        Some(Finding::warning(
            CHECK,
            format!("the scheduler is of Kubernetes {ours}, and the API server of {server}"),
            "Upgrade the release with scheduler.image.tag empty",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHIPPED: &str = "percentageOfNodesToScore: 100\nprofiles: [{schedulerName: numawatch}]\nextenders:\n\
        - {urlPrefix: 'http://127.0.0.1:9120', filterVerb: filter, bindVerb: bind, preemptVerb: preempt, \
        nodeCacheCapable: true, httpTimeout: 10s, ignorable: false}";

    fn fixes(from: &str, to: &str, node_count: usize) -> Vec<String> {
        let config = ExtenderConfig::found_in("a/b", &SHIPPED.replace(from, to)).unwrap();
        config.findings(node_count).filter_map(|finding| finding.fix).collect()
    }

    #[test]
    fn each_setting_that_would_break_the_promise_is_named() {
        assert_eq!(fixes("10s", "5s", 5000), [""; 0]);
        assert_eq!(fixes("10s", "2s", 1), ["Set `httpTimeout: 10s` there"]);
        assert_eq!(fixes("ignorable: false", "ignorable: true", 1), ["Set `ignorable: false` there"]);
        assert_eq!(fixes("bindVerb: bind,", "", 1), ["Set `bindVerb: bind` there"]);
        let sampling = "numawatch, percentageOfNodesToScore: 10}";
        assert_eq!(fixes("numawatch}", sampling, 100), [""; 0]);
        assert_eq!(fixes("numawatch}", sampling, 101), ["Set `percentageOfNodesToScore: 100` there"]);
    }

    #[test]
    fn another_extender_is_left_alone() {
        assert!(ExtenderConfig::found_in("a/b", &SHIPPED.replace("9120", "8888")).is_none());
        assert_eq!(ExtenderSetup { coarse_nodes: vec!["a".into()], ..ExtenderSetup::default() }.findings(), []);
    }
}
