//! The three calls of an eviction plugin. The node is judged as if it were one zone without an ID.

use std::time::Duration;

use super::{Amounts, Error, Load, Metric, NUMA, Rules, Scope, Supply, Verdict, exceeds};

/// The policy for one level: the whole node, or the zones of one type. It answers only once started.
#[derive(Clone, Debug)]
pub struct Plugin<R> {
    name: String,
    zone_kind: Option<String>,
    rules: R,
    is_running: bool,
}

/// The pods that should go.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Victims<'p, P> {
    /// The first to go comes first.
    pub pods: Vec<&'p P>,
    /// How long each may take to stop. Never zero; `None` leaves it the pod's own time.
    pub grace: Option<Duration>,
}

impl<R: Rules> Plugin<R> {
    /// `reclaimed-resource-pressure-eviction-plugin`, which judges the whole node.
    pub fn node(rules: R) -> Self {
        Self { name: "reclaimed-resource-pressure-eviction-plugin".into(), zone_kind: None, rules, is_running: false }
    }

    /// `reclaimed-numa-resource-pressure-eviction-plugin`, which judges each zone of type [`NUMA`].
    pub fn numa(rules: R) -> Self {
        Self::zones("reclaimed-numa-resource-pressure-eviction-plugin", NUMA, rules)
    }

    /// A plugin that judges each zone of this type.
    pub fn zones(name: impl Into<String>, kind: impl Into<String>, rules: R) -> Self {
        Self { name: name.into(), zone_kind: Some(kind.into()), rules, is_running: false }
    }

    /// The name under which it registers and reports.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Lets it answer.
    pub fn start(&mut self) {
        self.is_running = true;
    }

    /// Makes every call fail with [`Error::Stopped`] until it is started again.
    pub fn stop(&mut self) {
        self.is_running = false;
    }

    /// `ThresholdMet`: weighs the pods' requests against the supply, for each resource whose supply is known.
    pub fn threshold_met(&self, supply: &Supply, pods: &[R::Pod]) -> Result<Verdict, Error> {
        let pods = self.borrowers(pods)?;
        let mut verdict = Verdict { toleration: self.rules.toleration(), ..Verdict::default() };
        verdict.metrics.push(self.metric("pod_count", &[], pods.len() as f64));
        for (zone, allocatable) in self.places(supply) {
            self.judge(zone, allocatable, &pods, &mut verdict);
        }
        verdict.loads.sort_by(Load::worst_first);
        Ok(verdict)
    }

    /// `GetTopEvictionPods`: the first `top_n` pods to evict from a scope. The lowest score comes first, then the
    /// largest request, then namespace and name. A pod that requests nothing in the scope is never named.
    ///
    /// A `top_n` of 0 asks whom to warn of soft pressure: of the pods that take warnings, those that do not fit under
    /// the soft line, and at least one.
    pub fn top_eviction_pods<'p>(
        &self,
        supply: &Supply,
        pods: &'p [R::Pod],
        scope: &str,
        top_n: usize,
    ) -> Result<Victims<'p, R::Pod>, Error> {
        self.ensure_running()?;
        let mut ranked = Vec::new();
        if let Some(scope) = self.parse_scope(scope)? {
            ranked = self.ranking(pods, &scope)?;
            let count = if top_n == 0 {
                ranked.retain(|(pod, _)| self.rules.takes_warnings(pod));
                self.soft_line(supply, &scope).map_or(0, |line| overflowing(&ranked, line).max(1))
            } else {
                top_n
            };
            ranked.truncate(count);
        }
        let grace = self.rules.grace().filter(|grace| !grace.is_zero());
        Ok(Victims { pods: ranked.into_iter().map(|(pod, _)| pod).collect(), grace })
    }

    /// `GetEvictPods`: the pods to evict at once, whatever the thresholds say. This policy never has any.
    pub fn evict_pods<'p>(&self, _pods: &'p [R::Pod]) -> Result<Vec<&'p R::Pod>, Error> {
        self.ensure_running().map(|()| Vec::new())
    }

    /// Every pod that may be evicted from a scope, in order, with what that would free.
    pub(crate) fn ranking<'p>(&self, pods: &'p [R::Pod], scope: &Scope) -> Result<Vec<(&'p R::Pod, f64)>, Error> {
        let mut ranked = Vec::new();
        for pod in self.borrowers(pods)? {
            let request = self.requests(pod, scope.zone.as_deref()).remove(&scope.resource);
            if let Some(request) = request.filter(|_| self.rules.may_evict(pod, scope)) {
                // Asked once, so that a score which changes meanwhile cannot break the sort.
                let score = self.rules.score(pod);
                ranked.push(((score.is_none(), score), request, self.rules.name(pod), pod));
            }
        }
        ranked.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(&b.2)));
        Ok(ranked.into_iter().map(|(_, request, _, pod)| (pod, request)).collect())
    }

    fn judge(&self, zone: Option<&str>, allocatable: &Amounts, pods: &[&R::Pod], verdict: &mut Verdict) {
        if allocatable.is_empty() {
            let labels = zone.map(|id| ("zoneID", id));
            return verdict.metrics.push(self.metric("get_resource_empty", labels.as_slice(), 1.0));
        }
        let place: Vec<_> = zone.map(|id| ("zone", id)).into_iter().chain(self.zone_label()).collect();
        let mut report = |kind: &str, resource: &str, pod: &[(&'static str, &str)], value| {
            let labels = [&[("type", kind), ("resource", resource)], pod, &place].concat();
            verdict.metrics.push(self.metric("pod_resource", &labels, value));
        };
        let mut used = Amounts::new();
        for pod in pods {
            let (namespace, name) = self.rules.name(pod);
            for (resource, request) in self.requests(pod, zone) {
                report("pod", &resource, &[("namespace", namespace), ("name", name)], request);
                *used.entry(resource).or_default() += request;
            }
        }
        for (resource, supply) in allocatable.iter().filter(|(_, supply)| supply.is_finite()) {
            let (supply, used) = (supply.max(0.0), used.get(resource).copied().unwrap_or_default());
            report("allocatable", resource, &[], supply);
            report("used", resource, &[], used);
            if supply > 0.0 || !self.rules.skips_zero(resource) {
                let scope = Scope { zone: zone.map(str::to_owned), resource: resource.clone() };
                verdict.loads.push(Load::new(scope, supply, used, self.rules.rates(resource)));
            }
        }
    }

    fn places<'s>(&self, supply: &'s Supply) -> Vec<(Option<&'s str>, &'s Amounts)> {
        let Some(kind) = &self.zone_kind else { return vec![(None, &supply.node)] };
        let zones = supply.zones.iter().filter(|zone| zone.kind == *kind);
        zones.map(|zone| (Some(zone.id.as_str()), &zone.allocatable)).collect()
    }

    fn soft_line(&self, supply: &Supply, scope: &Scope) -> Option<f64> {
        let (_, allocatable) = self.places(supply).into_iter().find(|(zone, _)| *zone == scope.zone.as_deref())?;
        Load::new(scope.clone(), *allocatable.get(&scope.resource)?, 0.0, self.rules.rates(&scope.resource)).soft
    }

    fn parse_scope(&self, text: &str) -> Result<Option<Scope>, Error> {
        match &self.zone_kind {
            _ if text.is_empty() => Ok(None),
            Some(_) => Scope::parse_zoned(text).map(Some),
            None => Ok(Some(Scope { zone: None, resource: text.to_owned() })),
        }
    }

    fn borrowers<'p>(&self, pods: &'p [R::Pod]) -> Result<Vec<&'p R::Pod>, Error> {
        self.ensure_running()?;
        Ok(pods.iter().filter(|pod| self.rules.filter(pod).unwrap_or(false)).collect())
    }

    fn requests(&self, pod: &R::Pod, zone: Option<&str>) -> Amounts {
        let mut requests = self.rules.requests(pod, zone);
        requests.retain(|_, request| request.is_finite() && *request > 0.0);
        requests
    }

    fn ensure_running(&self) -> Result<(), Error> {
        if self.is_running { Ok(()) } else { Err(Error::Stopped(self.name.clone())) }
    }

    fn zone_label(&self) -> Option<(&'static str, &str)> {
        self.zone_kind.as_deref().map(|kind| ("zoneType", kind))
    }

    fn metric(&self, name: &'static str, labels: &[(&'static str, &str)], value: f64) -> Metric {
        let plugin = [("pluginName", self.name.as_str())];
        let labels = plugin.iter().chain(labels).map(|(key, value)| (*key, (*value).to_owned())).collect();
        Metric { name, labels, value }
    }
}

/// How many of the ranked pods are left over when the last ones are kept for as long as their sum stays below the line.
fn overflowing<P>(ranked: &[(&P, f64)], line: f64) -> usize {
    let sums = ranked.iter().rev().scan(0.0, |sum, (_, request)| {
        *sum += request;
        Some(*sum)
    });
    ranked.len() - sums.take_while(|sum| exceeds(line, *sum)).count()
}
