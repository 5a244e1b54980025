//! Finds the kubelet's configuration: in its files, from the kubelet itself, or in our own flags.

use super::{Configz, ConfigzError, KubeletPaths, read_config};
use crate::base::input::InputError;
use crate::base::text;
use crate::model::kubelet::{KubeletConfig, Scope, TopologyPolicy};

/// When to ask the running kubelet, which alone knows its flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ConfigzUse {
    #[default]
    Prefer,
    Fallback,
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
    pub configz_error: Option<ConfigzError>,
}

impl Located {
    pub(crate) fn is_enough(&self) -> bool {
        self.config.as_ref().is_some_and(KubeletConfig::has_policy_and_scope)
    }

    /// What to tell the user if the kubelet was asked in vain. A Node with no address has no kubelet to overrule a file.
    pub(crate) fn warning(&self) -> Option<String> {
        let is_moot = |error: &&ConfigzError| matches!(error, ConfigzError::NoAddress) && self.is_enough();
        let error = self.configz_error.as_ref().filter(|error| !is_moot(error))?;
        Some(format!("cannot ask the kubelet for its configuration: {}", text::with_fix(error, error.fix())))
    }
}

impl ConfigLocator {
    /// `ask` is run only if the kubelet is to be asked. It gives `None` where there is no way to.
    pub(crate) async fn locate(
        &self,
        paths: &KubeletPaths,
        ask: impl Future<Output = Option<Result<KubeletConfig, ConfigzError>>>,
    ) -> Result<Located, InputError> {
        let from_files = read_config(paths);
        let must_ask = match self.configz_use {
            ConfigzUse::Fallback => matches!(from_files, Ok(None)) && (self.policy.is_none() || self.scope.is_none()),
            ConfigzUse::Prefer => true,
            ConfigzUse::Off => false,
        };
        let (config, configz_error) = match if must_ask { ask.await } else { None } {
            Some(Ok(config)) => (Some(config), None),
            failed => (from_files?, failed.and_then(Result::err)),
        };
        Ok(Located { config: self.overridden(config), configz_error })
    }

    /// The configuration with our own flags over it. Where there is none, each flag tells only of itself.
    pub(crate) fn overridden(&self, config: Option<KubeletConfig>) -> Option<KubeletConfig> {
        let config = config.or_else(|| (self.policy.is_some() || self.scope.is_some()).then(KubeletConfig::default))?;
        Some(KubeletConfig {
            topology_manager_policy: self.policy.or(config.topology_manager_policy),
            topology_manager_scope: self.scope.or(config.topology_manager_scope),
            ..config
        })
    }
}
