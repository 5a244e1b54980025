//! What bounds a search.

use std::cell::Cell;
use std::rc::Rc;

/// The steps that may still be taken once the time is up, so that a small plan is always finished. About a second.
const OVERTIME: usize = 50_000;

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
    pub(super) overtime: Rc<Cell<usize>>,
}

impl<'a> Effort<'a> {
    /// `may_go_on` is asked at each step, so the caller can keep the time and show progress.
    pub(crate) fn until(may_go_on: &'a dyn Fn() -> bool) -> Self {
        Self { left: Cell::new(u64::MAX), may_go_on, overtime: Rc::new(OVERTIME.into()) }
    }

    /// For work that must not depend on how long the search has taken.
    pub(super) fn of(steps: u64) -> Self {
        Self { left: Cell::new(steps), ..Self::until(&|| true) }
    }

    pub(super) fn at_most(&self, steps: u64) -> Self {
        Self { left: Cell::new(steps), may_go_on: self.may_go_on, overtime: self.overtime.clone() }
    }

    /// For a piece of work that is not a search, and takes about this many steps. Only the time bounds it.
    pub(super) fn has_time_for(&self, steps: usize) -> bool {
        (self.may_go_on)() || self.overtime.get().checked_sub(steps).map(|left| self.overtime.set(left)).is_some()
    }

    pub(super) fn step(&self) -> Result<(), Doubt> {
        self.left.set(self.left.get().checked_sub(1).filter(|_| (self.may_go_on)()).ok_or(Doubt::RanOut)?);
        Ok(())
    }
}
