//! What each zone has of a resource, and who holds the rest.

use std::cmp::Reverse;

use super::Shortfall;
use crate::base::text;
use crate::base::units::{self, CPU};
use crate::decide::admission::tenants::Tenant;
use crate::decide::admission::wording::zone_names;
use crate::model::zone::Mask;

const MOST_ZONES_NAMED: usize = 8;
const MOST_HOLDERS_NAMED: usize = 2;

impl Shortfall<'_> {
    pub(super) fn supplies(&self, resources: &[String]) -> String {
        match resources {
            [only] => self.supply(only),
            several => text::join(several.iter().map(|name| format!("{name}: {}", self.supply(name))), "; "),
        }
    }

    /// `node-0 has 3 free, node-1 has 4 (db-0 holds 4)`
    pub(super) fn supply(&self, resource: &str) -> String {
        let free = |zone| (Mask::only(zone), self.kubelet.free(&self.failure.stock, resource, zone));
        let mut zones: Vec<_> = self.kubelet.all().iter().map(free).collect();
        if zones.len() > MOST_ZONES_NAMED {
            zones.sort_by_key(|(zone, free)| (Reverse(*free), self.holders(resource, *zone).is_empty()));
        }
        let unnamed = zones.split_off(zones.len().min(MOST_ZONES_NAMED));
        zones.sort_unstable();
        let named = zones.iter().enumerate().map(|(index, (zone, free))| {
            let unit = if index == 0 { " free" } else { "" };
            format!(
                "{} has {}{unit}{}",
                zone_names(*zone),
                units::amount(resource, *free),
                self.holders(resource, *zone)
            )
        });
        let rest = unnamed
            .first()
            .map(|(_, most)| format!("{} others have at most {}", unnamed.len(), units::amount(resource, *most)));
        let nowhere = self.failure.stock.devices.get(resource).map_or(0, |devices| {
            devices
                .free
                .iter()
                .filter(|(place, _)| place.is_none_or(Mask::is_empty))
                .fold(0, |sum, (_, count)| count.saturating_add(sum))
        });
        text::join(named.chain(rest).chain((nowhere > 0).then(|| format!("and {nowhere} in no zone"))), ", ")
    }

    /// ` (db-0 holds 4, web holds 2, and 3 more)`, or nothing.
    pub(super) fn holders(&self, resource: &str, zones: Mask) -> String {
        let tenants = self
            .kubelet
            .tenants
            .iter()
            .filter_map(|tenant| Some((tenant.name.as_ref()?, self.held_by(tenant, resource, zones))));
        let mut holders: Vec<_> = tenants.filter(|(_, held)| *held > 0).collect();
        holders.sort_by_key(|(pod, held)| (Reverse(*held), *pod));
        let more =
            (holders.len() > MOST_HOLDERS_NAMED).then(|| format!("and {} more", holders.len() - MOST_HOLDERS_NAMED));
        let named = holders.iter().take(MOST_HOLDERS_NAMED).map(|(pod, held)| {
            let pod = if pod.namespace == "default" { pod.name.clone() } else { pod.to_string() };
            format!("{pod} holds {}", units::amount(resource, *held))
        });
        if holders.is_empty() { String::new() } else { format!(" ({})", text::join(named.chain(more), ", ")) }
    }

    /// All that touches these zones.
    fn held_by(&self, tenant: &Tenant, resource: &str, zones: Mask) -> u64 {
        let layouts = zones.iter().map(|zone| &self.kubelet.setup.state.zones[zone]).filter(|_| resource == CPU);
        let cpus = layouts.map(|zone| tenant.held.cpus.count_in(&zone.cpus) as u64);
        let lent =
            self.failure.stock.memory.iter().flat_map(|memory| &memory.lent).filter(|(uid, _)| *uid == tenant.held.uid);
        let blocks = tenant.held.memory.iter().chain(lent.map(|(_, block)| block));
        let bytes =
            blocks.filter(|block| block.resource == resource && block.zones.touches(zones)).map(|block| block.bytes);
        let devices = tenant
            .held
            .devices
            .iter()
            .filter(|held| held.resource == resource && held.zones.is_some_and(|place| place.touches(zones)));
        cpus.chain(bytes).chain(devices.map(|held| held.count)).fold(0, u64::saturating_add)
    }
}
