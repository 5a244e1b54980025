//! The bills as people read them.

use std::collections::BTreeMap;

use anstyle::Style;

use crate::base::text;
use crate::cli::table::{Cell, Table, Terminal};
use crate::decide::explain::{Account, Bill, Explanation, Item, Kind, Resource, Source, ZoneBill};

/// How many rows of one kind are shown without `--all`.
const MOST_ROWS: usize = 8;
const BAR_WIDTH: usize = 20;

pub(super) struct Page {
    pub terminal: Terminal,
    pub shows_all: bool,
}

impl Page {
    pub(super) fn render(&self, explanation: &Explanation) -> String {
        let source = match explanation.source {
            Source::CgroupV1 => "cgroup v1",
            Source::CgroupV2 => "cgroup v2",
            Source::KubeletSummary => "the kubelet's summary",
            Source::MetricsApi => "the metrics API",
        };
        let mut sections = vec![self.heading(format!("Node {}, from {source}", explanation.node))];
        let reasons: String = reasons(&explanation.memory).iter().map(|reason| self.line(reason)).collect();
        sections.push(self.account(Resource::Memory, &explanation.memory));
        sections.extend(Some(reasons).filter(|text| !text.is_empty()));
        sections.extend(self.kinds_of_memory(&explanation.memory.bill));
        sections.extend(explanation.cpu.as_ref().map(|cpu| self.account(Resource::Cpu, cpu)));
        sections.extend(self.zones(explanation));
        sections.extend(self.advice(explanation));
        if !explanation.gaps.is_empty() {
            sections.push(
                self.heading("Gaps")
                    + &explanation.gaps.iter().map(|gap| self.line(format!("- {gap}"))).collect::<String>(),
            );
        }
        sections.join("\n")
    }

    pub(super) fn heading(&self, title: impl Into<Cell>) -> String {
        self.terminal.paint(&title.into().styled(Style::new().bold())) + "\n"
    }

    pub(super) fn line(&self, text: impl AsRef<str>) -> String {
        self.terminal.wrap("", text.as_ref())
    }

    pub(super) fn most_rows(&self) -> usize {
        if self.shows_all { usize::MAX } else { MOST_ROWS }
    }

    fn account(&self, resource: Resource, account: &Account) -> String {
        let show = |amount| amount_of(resource, amount);
        let title = if resource == Resource::Memory { "Memory" } else { "CPU" };
        let capacity = &account.capacity;
        let mut headline = vec![format!("{title}: {}", show(account.bill.total))];
        headline.extend(capacity.percent_of_allocatable.map(|percent| format!("{percent}% of allocatable")));
        headline.extend(capacity.percent_of_capacity.map(|percent| format!("{percent}% of capacity")));
        let mut section = self.heading(headline.join(", "));
        if let Some(all) = capacity.capacity {
            let held_back: String =
                capacity.reservations.iter().map(|(name, amount)| format!(" - {name} {}", show(*amount))).collect();
            let allocatable =
                capacity.allocatable.map(|left| format!(" = allocatable {}", show(left))).unwrap_or_default();
            section += &self.line(format!("capacity {}{held_back}{allocatable}", show(all)));
        }
        if let Some(top) = account.kubectl_top {
            section += &self.line(format!("kubectl top node shows {}, sampled up to a minute ago", show(top)));
        }
        section + "\n" + &self.bill(resource, &account.bill).render(self.terminal)
    }

    fn bill(&self, resource: Resource, bill: &Bill) -> Table {
        let mut table = Table::new([">USE", "SHARE", "LINE"]);
        let size = |amount: i128| u64::try_from(amount.max(0)).unwrap_or(u64::MAX);
        for (name, amount) in self.folded(&bill.items) {
            let bar = Cell::bar(size(amount), size(bill.total), BAR_WIDTH).styled(Style::new());
            table.row([amount_of(resource, amount).into(), bar, name.into()]);
        }
        table.row([amount_of(resource, bill.total).into(), Cell::default(), "total".into()]);
        table
    }

    fn kinds_of_memory(&self, bill: &Bill) -> Option<String> {
        let mut containers = bill.items.iter().filter_map(|item| Some((item, item.parts?))).peekable();
        containers.peek()?;
        let mut table = Table::new([">USE", ">ANON", ">TMPFS", ">PAGE CACHE", ">KERNEL", "CONTAINER"]);
        for (item, parts) in containers.take(self.most_rows()) {
            let amounts = [item.amount, parts.anon, parts.tmpfs, parts.page_cache, parts.kernel];
            table.row(
                amounts
                    .map(|amount| amount_of(Resource::Memory, amount).into())
                    .into_iter()
                    .chain([(&item.name).into()]),
            );
        }
        Some(self.heading("Containers: the kernel can reclaim their page cache") + &table.render(self.terminal))
    }

    /// The largest lines of each kind, and one for the rest, so that what is shown still adds up.
    fn folded(&self, items: &[Item]) -> Vec<(String, i128)> {
        let mut rows = Vec::new();
        for alike in items.chunk_by(|a, b| a.kind == b.kind) {
            let shown = if alike.len() - 1 <= self.most_rows() { alike.len() } else { self.most_rows() };
            let (largest, rest) = alike.split_at(shown);
            rows.extend(largest.iter().map(|item| (item.name.clone(), item.amount)));
            if let Some(next) = rest.first() {
                rows.push((
                    format!("{} more {} (--all)", rest.len(), plural(next.kind)),
                    rest.iter().map(|item| item.amount).sum(),
                ));
            }
        }
        rows
    }

    fn zones(&self, explanation: &Explanation) -> Option<String> {
        // One zone's bill would repeat the node's, and a GPU machine has dozens of zones with no memory.
        let zones: Vec<&ZoneBill> = explanation.zones.iter().filter(|zone| zone.capacity > 0).collect();
        if zones.len() < 2 {
            return None;
        }
        let mut section = self.heading("Zones: memory, without the kernel's");
        for zone in zones {
            let [used, capacity, free] = [zone.bill.total, zone.capacity.into(), zone.free.into()].map(bytes);
            let busy = zone
                .nanocores
                .map(|busy| format!("; its CPUs use {}", amount_of(Resource::Cpu, busy.into())))
                .unwrap_or_default();
            section += &format!("\nNUMA {}: {used} of {capacity}, {free} free{busy}\n", zone.kernel_node_id);
            section += &self.bill(Resource::Memory, &zone.bill).render(self.terminal);
        }
        for (row, pod) in explanation.misplaced.iter().enumerate() {
            let [pinned, found] = [&pod.pinned_to, &pod.found_on].map(|zones| text::join(zones, ","));
            section += if row == 0 { "\n" } else { "" };
            section += &self.line(format!(
                "{} is pinned to NUMA {pinned}, but {} of its memory is on NUMA {found}.",
                pod.pod,
                bytes(pod.bytes)
            ));
        }
        Some(section)
    }
}

/// Answers the questions that the memory bill raises.
fn reasons(memory: &Account) -> Vec<String> {
    let mut lines = Vec::new();
    let outside = memory.bill.total - memory.bill.sum_of(Kind::Container);
    if outside > 0 && memory.bill.sum_of(Kind::Container) > 0 {
        lines.push(format!(
            "The node is {} above its containers' sum. That is real use, not reservations.",
            bytes(outside)
        ));
    }
    if outside < 0 || memory.bill.sum_of(Kind::Kernel) < 0 || memory.bill.sum_of(Kind::NotSeen) < 0 {
        lines
            .push("A line is negative because pods' figures include kernel memory and the node's does not.".to_owned());
    }
    if memory.capacity.allocatable.is_some_and(|allocatable| memory.bill.total > allocatable) {
        lines.push(
            "Use exceeds allocatable because it includes the host, whose reservations are not in allocatable."
                .to_owned(),
        );
    }
    if !memory.beside.is_empty() {
        lines.push(format!("Not in the total: {}.", beside(&memory.beside)));
    }
    lines
}

fn beside(lines: &BTreeMap<&str, i128>) -> String {
    text::join(
        lines.iter().map(|(name, amount)| format!("{} {}", name.replace("Cache", " cache"), bytes(*amount))),
        ", ",
    )
}

fn plural(kind: Kind) -> &'static str {
    match kind {
        Kind::Container => "containers",
        Kind::PodRemainder => "pod remainders",
        Kind::Service => "services",
        Kind::Process => "processes",
        _ => "lines",
    }
}

pub(super) fn bytes(amount: i128) -> String {
    amount_of(Resource::Memory, amount)
}

/// A line of a bill may be negative.
pub(super) fn amount_of(resource: Resource, amount: i128) -> String {
    let size = u64::try_from(amount.unsigned_abs()).unwrap_or(u64::MAX);
    let shown = match resource {
        Resource::Memory => text::bytes(size),
        Resource::Cpu => text::cores(size),
    };
    if amount < 0 { format!("-{shown}") } else { shown }
}
