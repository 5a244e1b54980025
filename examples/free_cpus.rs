//! Prints each zone's free CPUs: `cargo run --example free_cpus -- [KUBELET_DIR [SYSFS]]`.

use numawatch::{Error, Machine, Scanner};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let mut arguments = std::env::args().skip(1);
    let kubelet_dir = arguments.next().unwrap_or_else(|| "/var/lib/kubelet".into());
    let machine = Machine::from_sysfs(arguments.next().unwrap_or_else(|| "/sys".into()))?;

    let scan = Scanner::new(kubelet_dir).machine(machine).scan(&["memory"]).await?;

    for warning in &scan.warnings {
        eprintln!("warning: {warning}");
    }
    for zone in &scan.zones {
        let cpus = zone.resources["cpu"];
        println!("{} (CPUs {}): {} of {} free", zone.name, zone.cpus, cpus.available, cpus.allocatable);
    }
    println!("fingerprint {}", scan.fingerprint.unwrap_or_default());
    Ok(())
}
