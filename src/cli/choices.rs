//! The model's enums as values of flags.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::decide::doctor::InformerMode;
use crate::decide::fleet::Scoring;
use crate::model::kubelet::{Scope, TopologyPolicy};
use crate::model::nrt::FingerprintMethod;
use crate::sources::kubelet::ConfigzUse;

impl ValueEnum for ConfigzUse {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Prefer, Self::Fallback, Self::Off]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Prefer => PossibleValue::new("prefer").help("Ask first, and read its files if that fails"),
            Self::Fallback => PossibleValue::new("fallback").help("Ask only if there is no configuration file"),
            Self::Off => PossibleValue::new("off").help("Never ask"),
        })
    }
}

impl ValueEnum for TopologyPolicy {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::None, Self::BestEffort, Self::Restricted, Self::SingleNumaNode]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}

impl ValueEnum for Scope {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Container, Self::Pod]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}

impl ValueEnum for FingerprintMethod {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::WithExclusiveResources, Self::All]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()).help(match self {
            Self::WithExclusiveResources => "Pods with exclusive CPUs, pinned memory or devices",
            Self::All => "Every pod",
        }))
    }
}

impl ValueEnum for Scoring {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Pack, Self::Spread]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Pack => {
                PossibleValue::new("pack").help("The tightest zone, which keeps others whole for larger pods")
            }
            Self::Spread => PossibleValue::new("spread").help("The emptiest zone"),
        })
    }
}

impl ValueEnum for InformerMode {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Shared, Self::Dedicated]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Shared => PossibleValue::new("Shared").help("Counts running pods alone"),
            Self::Dedicated => PossibleValue::new("Dedicated").help("Counts finished pods too; the plugin's default"),
        })
    }
}
