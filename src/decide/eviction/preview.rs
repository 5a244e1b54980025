//! What eviction would do with one snapshot, were there no waiting times and no budgets.

use super::lending::{Lending, MissingInput, Rival};
use super::{Plan, Planner, Policy, Terms};
use crate::decide::pressure;
use crate::model::snapshot::Snapshot;

pub(crate) struct Preview {
    pub lending: Lending,
    pub plan: Plan,
    pub hold: Option<Hold>,
}

/// Why nothing is evicted, whatever the figures say.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Hold {
    #[error(transparent)]
    Missing(MissingInput),
    #[error(transparent)]
    Rival(Rival),
}

impl Preview {
    pub(crate) fn of(snapshot: &Snapshot, policy: &Policy) -> Result<Self, pressure::Error> {
        let (hold, lending) = match Lending::of(snapshot, snapshot.cgroups.as_deref(), policy) {
            Ok(lending) => (lending.rival.clone().map(Hold::Rival), lending),
            Err(missing) => (Some(Hold::Missing(missing)), Lending::default()),
        };
        let supply = lending.supply(&lending.figures(policy), policy);
        let plan = Planner::new(Terms::of(policy)).plan(&supply, &lending.borrowers, |_| hold.is_none())?;
        Ok(Self { lending, plan, hold })
    }
}
