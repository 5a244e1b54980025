//! Where each interrupt lands, and how often. Containers are denied `/proc/interrupts`, so the counts come from sysfs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::files;
use crate::base::input::InputError;
use crate::model::locality::{ByCpu, Interrupt};

/// Counts twice, `window` apart. This blocks.
pub(super) fn sample(sysfs: &Path, procfs: &Path, window: Duration) -> Result<BTreeMap<u32, Interrupt>, InputError> {
    let started = Instant::now();
    let mut interrupts = BTreeMap::new();
    for (number, routing) in files::numbered(&procfs.join("irq"), "", "")? {
        interrupts.extend(read(&routing, &counters(sysfs, number))?.map(|interrupt| (number, interrupt)));
    }
    if interrupts.values().any(|interrupt| interrupt.counts.is_some()) {
        std::thread::sleep(window.saturating_sub(started.elapsed()));
    }
    let elapsed = started.elapsed().as_secs_f64();
    for (&number, interrupt) in &mut interrupts {
        let Some((now, was)) = counts(&counters(sysfs, number))?.zip(interrupt.counts.as_ref()) else { continue };
        let risen = now.into_iter().map(|(cpu, now)| (cpu, now.saturating_sub(was.get(&cpu).copied().unwrap_or(0))));
        let rates = risen.map(|(cpu, risen)| (cpu, (risen as f64 / elapsed).round() as u64));
        interrupt.per_second = Some(rates.filter(|(_, rate)| *rate > 0).collect());
    }
    Ok(interrupts)
}

fn counters(sysfs: &Path, number: u32) -> PathBuf {
    sysfs.join(format!("kernel/irq/{number}"))
}

/// `None` for one that no driver has asked for.
fn read(routing: &Path, counters: &Path) -> Result<Option<Interrupt>, InputError> {
    let name = files::text(&counters.join("actions"))?;
    let allowed = files::cpus(routing, &["smp_affinity_list", "smp_affinity"])?;
    let Some(allowed) = allowed.filter(|_| name.as_deref() != Some("")) else { return Ok(None) };
    // A change of route takes effect with the next interrupt, so an effective CPU that is no longer allowed is history.
    let effective = &files::list(&routing.join("effective_affinity_list"))?.unwrap_or_default() & &allowed;
    Ok(Some(Interrupt {
        name: name.unwrap_or_default(),
        cpus: if effective.is_empty() { allowed.clone() } else { effective },
        allowed,
        counts: counts(counters)?,
        per_second: None,
    }))
}

/// The file has a column for each possible CPU, online or not.
fn counts(counters: &Path) -> Result<Option<ByCpu>, InputError> {
    files::parsed(&counters.join("per_cpu_count"), "numbers like 0,12,7", |text| {
        let fired = (0..).zip(text.split(',')).filter(|(_, count)| *count != "0");
        fired.map(|(cpu, count)| Some((cpu, count.parse().ok()?))).collect()
    })
}
