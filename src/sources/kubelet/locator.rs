//! Finds the kubelet's configuration: in its files, from the kubelet itself, or in our own flags.

use super::{Configz, KubeletPaths, read_config};
use crate::base::input::InputError;
use crate::model::kubelet::{KubeletConfig, Scope, TopologyPolicy};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum ConfigzUse {
    /// Ask only if there is no configuration file
    #[default]
    Fallback,
    /// Ask first, and read the files if that fails; only the kubelet knows its flags
    Prefer,
    /// Never ask
    Off,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ConfigLocator {
    pub configz_use: ConfigzUse,
    pub configz: Configz,
    pub policy: Option<TopologyPolicy>,
    pub scope: Option<Scope>,
}

#[derive(Debug)]
pub(crate) struct Located {
    pub config: Option<KubeletConfig>,
    /// Why the kubelet was asked in vain.
    pub configz_error: Option<anyhow::Error>,
}

impl ConfigLocator {
    /// `ask` is run only if the kubelet is to be asked. It gives `None` where there is no way to.
    pub(crate) async fn locate(
        &self,
        paths: &KubeletPaths,
        ask: impl Future<Output = Option<anyhow::Result<KubeletConfig>>>,
    ) -> Result<Located, InputError> {
        let from_files = read_config(paths);
        let must_ask = match self.configz_use {
            ConfigzUse::Fallback => matches!(from_files, Ok(None)) && (self.policy.is_none() || self.scope.is_none()),
            ConfigzUse::Prefer => true,
            ConfigzUse::Off => false,
        };
        let (mut config, configz_error) = match if must_ask { ask.await } else { None } {
            Some(Ok(config)) => (Some(config), None),
            failed => (from_files?, failed.and_then(Result::err)),
        };
        if let Some(policy) = self.policy {
            config.get_or_insert_default().topology_manager_policy = policy;
        }
        if let Some((config, scope)) = config.as_mut().zip(self.scope) {
            config.topology_manager_scope = scope;
        }
        Ok(Located { config, configz_error })
    }
}
