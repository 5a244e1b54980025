//! The model's enums as values of flags.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::model::kubelet::{Scope, TopologyPolicy};
use crate::model::nrt::FingerprintMethod;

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
