//! What follows from the bill: open limits, who goes first, and the LimitRange.

use super::page::{Page, amount_of, bytes};
use crate::cli::table::{Cell, Table};
use crate::decide::explain::{Account, CAVEATS, Explanation, Offer, Resource, Victims};

impl Page {
    pub(super) fn advice(&self, explanation: &Explanation) -> Vec<String> {
        let memory = &explanation.memory;
        let mut sections = Vec::from_iter(self.limits(Resource::Memory, memory));
        sections.extend(explanation.cpu.as_ref().and_then(|cpu| self.limits(Resource::Cpu, cpu)));
        sections.extend(explanation.victims.iter().flat_map(|victims| self.victims(victims)).flatten());
        sections.extend(explanation.limit_range.as_ref().map(|offer| self.offer(offer, memory)));
        sections
    }

    fn limits(&self, resource: Resource, account: &Account) -> Option<String> {
        let limits = account.limits.as_ref()?;
        let name = if resource == Resource::Memory { "Memory" } else { "CPU" };
        let section = self.heading(format!("{name} limits: {}", with_share(resource, limits.total, account)))
            + &self.line(format!(
                "Worst case: {}, if all reach their limits and the rest stays as it is.",
                with_share(resource, limits.worst_case, account)
            ));
        let rows = limits.unlimited.iter().map(|each| {
            [
                known(resource, each.used),
                amount_of(resource, each.request).into(),
                format!("{}/{}/{}", each.namespace, each.pod, each.container).into(),
            ]
        });
        Some(match self.ranked([">USE", ">REQUEST", "CONTAINER WITH NO LIMIT"], rows) {
            Some(table) => section + "\n" + &table,
            None => section,
        })
    }

    fn victims(&self, victims: &Victims) -> [Option<String>; 2] {
        let evictions = victims.kubelet.iter().map(|pod| {
            [
                known(Resource::Memory, pod.used),
                bytes(pod.request).into(),
                pod.priority.into(),
                format!("{}/{}", pod.namespace, pod.pod).into(),
            ]
        });
        let kills = victims.kernel.iter().flatten().map(|each| {
            [
                bytes(each.resident).into(),
                each.oom_score_adj.into(),
                format!("{}/{}/{}", each.namespace, each.pod, each.container).into(),
            ]
        });
        [
            self.ranked([">USE", ">REQUEST", ">PRIORITY", "POD"], evictions)
                .map(|table| self.heading("The kubelet would evict, in this order") + &table),
            self.ranked([">RESIDENT", ">OOM_SCORE_ADJ", "CONTAINER"], kills)
                .map(|table| self.heading("The kernel would kill, in this order") + &table),
        ]
    }

    fn offer(&self, offer: &Offer, memory: &Account) -> String {
        let mut table = Table::new([">DEFAULT", ">REQUEST", "NAMESPACE"]);
        for (namespace, defaults) in &offer.namespaces {
            table.row([bytes(defaults.default).into(), bytes(defaults.default_request).into(), namespace.into()]);
        }
        let [limits, worst] =
            [offer.after.limits, offer.after.worst_case].map(|amount| with_share(Resource::Memory, amount, memory));
        self.heading("A LimitRange would close the gaps; --limit-range prints it for kubectl apply")
            + &table.render(self.terminal)
            + &format!("\nWith it, limits come to {limits} and the worst case to {worst}.\n")
            + &self.line(format!("Requests rise by {}.", bytes(offer.after.added_requests)))
            + &CAVEATS.map(|caveat| self.line(caveat)).concat()
    }

    /// The head of a list. `None` if it is empty.
    fn ranked<const N: usize>(&self, headings: [&str; N], mut rows: impl Iterator<Item = [Cell; N]>) -> Option<String> {
        let mut table = Table::new(headings);
        table.row(rows.next()?);
        rows.by_ref().take(self.most_rows() - 1).for_each(|row| table.row(row));
        Some(match rows.count() {
            0 => table.render(self.terminal),
            more => format!("{}and {more} more (--all)\n", table.render(self.terminal)),
        })
    }
}

fn known(resource: Resource, amount: Option<i128>) -> Cell {
    amount.map_or_else(|| "unknown".into(), |amount| amount_of(resource, amount).into())
}

fn with_share(resource: Resource, amount: i128, account: &Account) -> String {
    let share = account.capacity.share_of_allocatable(amount).map(|percent| format!(" ({percent}% of allocatable)"));
    amount_of(resource, amount) + &share.unwrap_or_default()
}
