//! Why a pod is refused, as data that can be put in the user's terms.

use std::fmt;

use super::Kubelet;
use super::cpu::CpuFailure;
use super::managers::{Failure, Problem};
use super::rules::PODS;
use super::shortfall::Shortfall;
use super::wording::{figure, listed, quantity};
use crate::base::text;
use crate::base::units::Quantity;

/// It prints in full, with the node's figures and who holds what.
#[derive(Clone, Debug)]
pub(crate) struct Cause(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Managers(Box<(Kubelet, Failure)>),
    /// Never empty.
    Totals(Vec<Shortage>),
    Mismatch(String),
}

/// A resource of which the node as a whole has too little.
#[derive(Clone, Debug)]
pub(super) struct Shortage {
    pub resource: String,
    pub asked: Quantity,
    pub requested: Quantity,
    pub allocatable: Quantity,
}

impl Cause {
    pub(super) fn managers(kubelet: &Kubelet, failure: Failure) -> Self {
        Self(Kind::Managers(Box::new((kubelet.clone(), failure))))
    }

    pub(super) fn totals(shortages: Vec<Shortage>) -> Self {
        Self(Kind::Totals(shortages))
    }

    /// Something about the node, other than its room, that does not suit the pod.
    pub(super) fn mismatch(what: impl Into<String>) -> Self {
        Self(Kind::Mismatch(what.into()))
    }

    /// In full, of a node that has changed since.
    pub(crate) fn in_hindsight(&self) -> String {
        let tenses = [
            (" has ", " had "),
            (" have ", " had "),
            (" holds ", " held "),
            (" request ", " requested "),
            (" is under ", " was under "),
        ];
        tenses.into_iter().fold(self.to_string(), |words, (present, past)| words.replace(present, past))
    }

    /// With no figure of the node, so that it is the same from one moment and one node to the next. It does no search.
    pub(crate) fn brief(&self) -> String {
        let failure = match &self.0 {
            Kind::Managers(scene) => &scene.1,
            Kind::Totals(shortages) if shortages.iter().any(|short| short.resource == PODS) => {
                return "the node has reached its limit of pods".into();
            }
            Kind::Totals(shortages) => {
                return format!("the node has too little {}", listed(shortages.iter().map(|short| &short.resource)));
            }
            Kind::Mismatch(what) => return what.clone(),
        };
        let subject = failure.subject();
        match &failure.problem {
            Problem::Unaligned => format!("{subject} cannot be aligned to NUMA zones"),
            Problem::Devices(name) => format!("too few {name} are free for {subject}"),
            Problem::Cpus(CpuFailure::TooFew) => format!("too few exclusive CPUs are free for {subject}"),
            Problem::Cpus(CpuFailure::TooFewWholeCores { .. }) => format!("too few whole cores are free for {subject}"),
            Problem::Cpus(CpuFailure::Miscounted) => format!("the kubelet fails to distribute the CPUs for {subject}"),
            Problem::Cpus(CpuFailure::PartOfCore) => format!("{subject} asks for part of a core under full-pcpus-only"),
            Problem::PartOfByte(name) => format!("{subject} asks for a fraction of a byte of {name}"),
            Problem::Memory(_) => format!("no NUMA zones have the memory for {subject}"),
        }
    }
}

impl Failure {
    fn subject(&self) -> String {
        self.container.as_ref().map_or_else(|| "the pod".into(), |name| format!("container {name}"))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Managers(scene) => write!(f, "{} {}", scene.1.subject(), Shortfall::words(&scene.0, &scene.1)),
            Kind::Totals(shortages) => f.write_str(&text::join(shortages, "; also, ")),
            Kind::Mismatch(what) => f.write_str(what),
        }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.resource == PODS {
            return write!(f, "the node already has its limit of {} pods", self.allocatable.value());
        }
        let [requested, allocatable] = [self.requested, self.allocatable].map(|amount| figure(&self.resource, amount));
        let asked = quantity(&self.resource, self.asked);
        write!(f, "needs {asked}; the node has {allocatable} allocatable, and other pods request {requested}")
    }
}
