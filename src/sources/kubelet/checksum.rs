//! The checksum of the CPU and memory managers' checkpoints. A kubelet does not start on a file that was edited.
//!
//! It is FNV-1a of the Go value as the `spew` library prints it (`pkg/kubelet/checkpointmanager/checksum`, 1.32 to 1.36).

use serde_json::Value;

use crate::base::text;

const KNOWN_KEYS: [&str; 5] = ["policyName", "defaultCpuSet", "machineState", "entries", "checksum"];

/// False also where the file has no checksum, or is of a later format.
pub(super) fn is_wrong(state: &Value) -> bool {
    let is_known = state.as_object().is_some_and(|keys| keys.keys().all(|key| KNOWN_KEYS.contains(&&**key)));
    let Some(saved) = state["checksum"].as_u64().filter(|saved| is_known && *saved != 0) else { return false };
    let (kind, fields) = match state.get("machineState") {
        None => ("CPU", cpu_fields(state)),
        Some(Value::Object(_)) => ("Memory", memory_fields(state)),
        Some(_) => return false,
    };
    // With the gate PodLevelResourceManagers there is one more field, which the file omits while it is empty.
    [String::new(), format!(" PodEntries:(state.Pod{kind}Assignments)map[]")].iter().all(|more| {
        let policy = plain(&state["policyName"]);
        let printed = format!(
            "(*state.{kind}ManagerCheckpoint){{PolicyName:(string){policy} {fields}{more} Checksum:(checksum.Checksum)0}}"
        );
        u64::from(fnv_1a(&printed)) != saved
    })
}

fn fnv_1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

fn cpu_fields(state: &Value) -> String {
    let entries = map(&state["entries"], |pod| map(pod, plain));
    format!("DefaultCPUSet:(string){} Entries:(map[string]map[string]string){entries}", plain(&state["defaultCpuSet"]))
}

fn memory_fields(state: &Value) -> String {
    let table = |table: &Value| {
        format!(
            "<*>{{TotalMemSize:(uint64){} SystemReserved:(uint64){} Allocatable:(uint64){} Reserved:(uint64){} Free:(uint64){}}}",
            table["total"], table["systemReserved"], table["allocatable"], table["reserved"], table["free"]
        )
    };
    let zone = |zone: &Value| {
        format!(
            "<*>{{NumberOfAssignments:(int){} MemoryMap:(map[v1.ResourceName]*state.MemoryTable){} Cells:([]int){}}}",
            zone["numberOfAssignments"],
            map(&zone["memoryMap"], table),
            list(&zone["cells"], plain)
        )
    };
    let block = |block: &Value| {
        let (zones, resource) = (list(&block["numaAffinity"], plain), plain(&block["type"]));
        format!("{{NUMAAffinity:([]int){zones} Type:(v1.ResourceName){resource} Size:(uint64){}}}", block["size"])
    };
    let mut zones: Vec<_> = state["machineState"].as_object().into_iter().flatten().collect();
    zones.sort_by_key(|(id, _)| (id.len(), *id));
    format!(
        "MachineState:(state.NUMANodeMap){} Entries:(state.ContainerMemoryAssignments){}",
        pairs(zones, zone),
        map(&state["entries"], |pod| map(pod, |blocks| list(blocks, block)))
    )
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn list(items: &Value, show: impl Fn(&Value) -> String) -> String {
    items.as_array().map_or("<nil>".to_owned(), |items| format!("[{}]", text::join(items.iter().map(show), " ")))
}

fn map(object: &Value, show: impl Fn(&Value) -> String) -> String {
    let mut sorted: Vec<_> = object.as_object().into_iter().flatten().collect();
    sorted.sort_by_key(|(key, _)| *key);
    pairs(sorted, show)
}

fn pairs(pairs: Vec<(&String, &Value)>, show: impl Fn(&Value) -> String) -> String {
    format!("map[{}]", text::join(pairs.into_iter().map(|(key, value)| format!("{key}:{}", show(value))), " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_kubelets_file_passes_until_it_is_edited() {
        let saved = r#"{"policyName":"static","defaultCpuSet":"0,3-7",
            "entries":{"6860882c-17e3-4495-a813-cf093c61e887":{"app":"1-2,8-15"}},"checksum":3018952494}"#;
        let is_wrong = |text: &str| is_wrong(&serde_json::from_str(text).unwrap());
        assert!(!is_wrong(saved));
        assert!(!is_wrong(r#"{"policyName":"None","machineState":{},"checksum":4236770233}"#));
        assert!(is_wrong(&saved.replace("3-7", "3-6")));
        assert!(!is_wrong(&saved.replace("3-7\"", "3-6\", \"data\": \"\"")));
    }
}
