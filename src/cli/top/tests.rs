use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::view::NodeView;
use super::{page, watch};
use crate::cli::table::Terminal;
use crate::decide::ledger::Ledger;
use crate::model::snapshot::Snapshot;
use crate::testing::{GI, base_node, cpus, node_with_zones, nothing, parsed};

const NIC: &str = "example.com/nic";

fn view(snapshot: &Snapshot) -> NodeView {
    NodeView::from_ledger(snapshot, &Ledger::of(snapshot), None)
}

fn busy_node() -> NodeView {
    let db = cpus("4-5").with_memory("memory", 2 * GI, &[8]).with_device(NIC, "nic-1", &[8]);
    let node = node_with_zones(&[0, 8]).offering_device(NIC, "nic-1", &[8]).offering_device(NIC, "nic-2", &[8]);
    view(&node.running("shop/db", db).running("wide", cpus("3,7")).running("shared", nothing()))
}

/// As NFD writes it: no order, decimal suffixes, a negative figure, and the policy in the deprecated field.
fn peers_node() -> NodeView {
    let resource =
        |name, all: &str, left: &str| json!({"name": name, "capacity": all, "allocatable": all, "available": left});
    NodeView::from_object(&parsed(json!({
        "metadata": {"name": "peer"},
        "topologyPolicies": ["RestrictedPodLevel"],
        "zones": [
            {"name": "node-10", "type": "Node", "resources": [resource("cpu", "4", "-1")]},
            {"name": "socket-0", "type": "Socket"},
            {"name": "node-2", "type": "Node", "resources": [
                resource("a.io/vf", "1k", "500"),
                resource("hugepages-1Gi", "0", "0"),
                resource("memory", "268435456k", "268435456k"),
                resource("cpu", "4", "4"),
            ]},
        ],
    })))
}

#[test]
fn a_node_shows_kernel_ids_holders_and_straddlers() {
    let expected = "\
worker-0: single-numa-node policy, container scope
NUMA  RESOURCE         HELD           FREE  FREE CPUS
   0  cpu              ███░░░░░░░      2/3  1-2
      memory           ░░░░░░░░░░  8Gi/8Gi
   8  cpu              ████████░░      1/4  6
      memory           ███░░░░░░░  6Gi/8Gi
      example.com/nic  █████░░░░░      1/2
Stranded: 1 cpu, 6Gi memory

POD           CONTAINER  NUMA  CPUS  MEMORY  DEVICES
default/wide  app        0,8   3,7   -       -
shop/db       app        8     4-5   2Gi     example.com/nic=nic-1

default/wide straddles NUMA nodes 0,8
";
    assert_eq!(page::node(&busy_node(), Terminal::default()), expected);
}

#[test]
fn real_use_stands_beside_what_is_held_and_an_unmeasured_zone_shows_none() {
    let memory = json!({"anon": GI, "file": 2 * GI, "inactiveFile": 3 * GI / 2});
    let measured = json!({"0": {"total": 8 * GI}, "8": {"memory": memory, "cpu": {"nanocores": 250_000_000}}});
    let node = busy_node().with_use(&parsed(measured));
    let expected = "\
NUMA  RESOURCE         HELD           FREE  IN USE  FREE CPUS
   0  cpu              ███░░░░░░░      2/3          1-2
      memory           ░░░░░░░░░░  8Gi/8Gi
   8  cpu              ████████░░      1/4    250m  6
      memory           ███░░░░░░░  6Gi/8Gi   1.5Gi
";
    assert!(page::node(&node, Terminal::default()).contains(expected));
    assert!(page::node(&node, Terminal { width: Some(36), has_colour: false }).contains("6Gi/8Gi (1.5Gi in use)"));
}

#[test]
fn a_peers_object_is_put_in_order() {
    let expected = "\
NODE  NUMA  CPU         FREE  MEMORY             FREE  OTHER           FREE           POLICY
peer     2  ░░░░░░░░░░   4/4  ░░░░░░░░░░  250Gi/250Gi  █████░░░░░  500/1000  a.io/vf  restricted
peer    10  ██████████   0/4  -                     -                                 restricted
new      -  no zones
";
    assert_eq!(page::cluster(&[peers_node(), NodeView::without_object("new")], Terminal::default()), expected);
}

#[test]
fn no_line_is_wider_than_the_terminal_and_no_figure_is_lost() {
    for width in 16..120 {
        let terminal = Terminal { width: Some(width), has_colour: false };
        let pages = page::node(&busy_node(), terminal) + &page::cluster(&[peers_node()], terminal);
        assert!(pages.lines().all(|line| line.width() <= width), "{width}:\n{pages}");
        for figure in ["6Gi/8Gi", "shop/db", "4-5", "250Gi/250Gi", "500/1000"] {
            assert!(pages.contains(figure), "{width}: {figure}\n{pages}");
        }
    }
}

#[test]
fn holdings_too_wide_for_one_row_take_several() {
    let held = cpus("1").with_memory("hugepages-2Mi", GI, &[0]).with_memory("memory", 2 * GI, &[0]);
    let node = view(&base_node().running("pod", held.with_device(NIC, "a", &[0]).with_device(NIC, "b", &[0])));
    let expected = "\
POD          CONTAINER  NUMA  CPUS  MEMORY             DEVICES
default/pod  app        0     1     2Gi                example.com/nic=a
                                    1Gi hugepages-2Mi  example.com/nic=b
";
    assert!(page::node(&node, Terminal::default()).ends_with("2Gi + 1Gi hugepages-2Mi  example.com/nic=a,b\n"));
    assert!(page::node(&node, Terminal { width: Some(72), has_colour: false }).ends_with(expected));
}

#[test]
fn a_pod_straddles_only_if_no_one_zone_has_all_that_it_holds() {
    for (held, straddles) in [
        (cpus("1").with_device(NIC, "on-both", &[0, 1]).with_device(NIC, "on-none", &[]), false),
        (cpus("1").with_device(NIC, "far", &[1]), true),
        (cpus("1").with_memory("memory", GI, &[1]), true),
        (nothing().with_memory("memory", 10 * GI, &[0, 1]), true),
    ] {
        let pods = view(&base_node().running("pod", held.clone())).pods.unwrap();
        assert_eq!(pods[0].straddles, straddles, "{held:?}");
    }
}

#[test]
fn what_an_init_container_still_holds_is_shown_as_its_own() {
    let node = base_node().running("pod", cpus("4-5"));
    let node = node.checkpointing("uid-pod", &[("app", cpus("4-5")), ("setup", cpus("4-7"))]);
    let page = page::node(&view(&node), Terminal::default());
    assert!(page.contains("default/pod  setup (init)  1     4-7"), "{page}");
}

#[test]
fn names_cannot_drive_the_terminal() {
    let mut node = view(&base_node().running("a\x1b[2J", cpus("1,4").with_device(NIC, "b\x1b[2J", &[0])));
    node.policy = Some("c\x1b[2J".into());
    for width in [None, Some(20)] {
        assert!(!page::node(&node, Terminal { width, has_colour: false }).contains('\x1b'));
    }
}

#[test]
fn a_page_taller_than_the_screen_keeps_its_top() {
    assert_eq!(watch::first_lines("a\nb\nc\n", 4), "a\nb\nc\n");
    assert_eq!(watch::first_lines("a\nb\nc\nd\n", 4), "a\nb\n(2 more lines)\n");
}
