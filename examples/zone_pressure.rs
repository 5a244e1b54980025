//! Applies the eviction policy to a zone type of your own: here, GPUs that lend their memory to batch jobs.
//!
//! Run it with `cargo run --example zone_pressure`.

use std::error::Error;

use numawatch::pressure::{Amounts, Plugin, Rates, Rules, Supply, Zone};

struct Job {
    name: &'static str,
    gpu: &'static str,
    gibibytes: f64,
}

struct BatchJobs;

impl Rules for BatchJobs {
    type Pod = Job;

    fn name<'p>(&self, job: &'p Job) -> (&'p str, &'p str) {
        ("batch", job.name)
    }

    fn filter(&self, job: &Job) -> Result<bool, Box<dyn Error + Send + Sync>> {
        Ok(!job.name.starts_with("serve-"))
    }

    fn requests(&self, job: &Job, gpu: Option<&str>) -> Amounts {
        if gpu == Some(job.gpu) { memory(job.gibibytes) } else { Amounts::new() }
    }

    fn rates(&self, _resource: &str) -> Rates {
        Rates { soft: None, hard: Some(1.25) }
    }
}

fn memory(gibibytes: f64) -> Amounts {
    Amounts::from([("gpu-memory".to_owned(), gibibytes)])
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = |id: &str, idle| Zone { kind: "GPU".into(), id: id.into(), allocatable: memory(idle) };
    let supply = Supply { zones: vec![gpu("0", 60.0), gpu("1", 16.0)], ..Supply::default() };
    let jobs = [
        Job { name: "train", gpu: "0", gibibytes: 48.0 },
        Job { name: "serve-chat", gpu: "1", gibibytes: 64.0 },
        Job { name: "embed", gpu: "1", gibibytes: 14.0 },
        Job { name: "evaluate", gpu: "1", gibibytes: 8.0 },
    ];

    let mut plugin = Plugin::zones("gpu-memory-pressure", "GPU", BatchJobs);
    plugin.start();
    if let Some(load) = plugin.threshold_met(&supply, &jobs)?.breach() {
        println!("{}: {} requested, {} to lend", load.scope, load.used, load.allocatable);
        for job in plugin.top_eviction_pods(&supply, &jobs, &load.scope.to_string(), 1)?.pods {
            println!("evict {}", job.name);
        }
    }
    Ok(())
}
