//! What bounds a search.

use std::cell::Cell;

/// Why a search that found nothing has not proved that there is nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Doubt {
    #[error("the search ran out")]
    RanOut,
    #[error("{node} could not be judged: {why}")]
    Unjudged { node: String, why: String },
}

/// A step is about one verdict.
pub(crate) struct Effort<'a> {
    left: Cell<u64>,
    may_go_on: &'a dyn Fn() -> bool,
}

impl<'a> Effort<'a> {
    /// `may_go_on` is asked at each step, so the caller can keep the time and show progress.
    pub(crate) fn until(may_go_on: &'a dyn Fn() -> bool) -> Self {
        Self { left: Cell::new(u64::MAX), may_go_on }
    }

    /// For work that must not depend on how long the search has taken.
    pub(super) fn of(steps: u64) -> Self {
        Self { left: Cell::new(steps), may_go_on: &|| true }
    }

    pub(super) fn at_most(&self, steps: u64) -> Self {
        Self { left: Cell::new(steps), may_go_on: self.may_go_on }
    }

    pub(super) fn step(&self) -> Result<(), Doubt> {
        self.left.set(self.left.get().checked_sub(1).filter(|_| (self.may_go_on)()).ok_or(Doubt::RanOut)?);
        Ok(())
    }
}
