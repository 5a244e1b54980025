//! How the scheduler plugin's cache is set up, which decides whether it can agree with a fingerprint.

use serde_json::Value;

use crate::base::documents;

const PLUGIN: &str = "NodeResourceTopologyMatch";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InformerMode {
    Shared,
    Dedicated,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum SchedulerCache {
    /// Nothing shows that the plugin is installed, so no advice is given about it.
    #[default]
    Absent,
    /// Several configurations disagree.
    Unknown,
    /// The scheduler reads live objects, and ignores their fingerprints.
    Off,
    On(InformerMode),
}

impl SchedulerCache {
    pub(super) fn may_be_on(self) -> bool {
        matches!(self, Self::Unknown | Self::On(_))
    }

    /// `None` unless the text is a scheduler configuration that sets the plugin up.
    pub(crate) fn configured_in(text: &str) -> Option<Self> {
        fn items<'a>(holder: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + Clone + use<'a> {
            holder[key].as_array().into_iter().flatten()
        }
        if !text.contains(PLUGIN) {
            return None;
        }
        let documents = documents::all("a ConfigMap".as_ref(), text).ok()?;
        let profiles = documents.iter().flat_map(|document| items(document, "profiles"));
        let is_ours = |each: &&Value| each["name"] == PLUGIN;
        let Some(config) = profiles.clone().flat_map(|profile| items(profile, "pluginConfig")).find(is_ours) else {
            let points =
                profiles.filter_map(|profile| profile["plugins"].as_object()).flat_map(|points| points.values());
            return points.flat_map(|point| items(point, "enabled")).find(is_ours).map(|_| Self::Off);
        };
        let args = &config["args"];
        let is_on = args["cacheResyncPeriodSeconds"].as_i64() > Some(0) && args["discardReservedNodes"] != true;
        Some(match args["cache"]["informerMode"].as_str() {
            _ if !is_on => Self::Off,
            Some("Shared") => Self::On(InformerMode::Shared),
            _ => Self::On(InformerMode::Dedicated),
        })
    }
}
