//! Every option of resource-topology-exporter v0.25, with its default and its key in the daemon files.

use crate::cli::dropin::options::Kind::{Bool, Duration, Number, Text};
use crate::cli::dropin::options::{Spec, option};

const VERBS: &str = "the object is patched where that is allowed, and replaced where it is not";
const PACE: &str = "bursts of changes are merged, and no change is dropped";

pub(in crate::cli::dropin) const OPTIONS: &[Spec] = &[
    option("add-nrt-owner", Bool, "true").key("topologyExporter.addNRTOwnerEnable"),
    option("config", Text, "/etc/resource-topology-exporter/config.yaml"),
    option("debug", Bool, "false").key("global.debug"),
    option("dump-config", Text, ""),
    option("exclude-terminal-pods", Bool, "false")
        .key("resourceMonitor.excludeTerminalPods")
        .no_effect("what a finished pod held is always shown as free, where pods may be listed"),
    option("expose-timing", Bool, "false").key("resourceMonitor.exposeTiming"),
    option("hostname", Text, "").key("nrtUpdater.hostname"),
    option("kubeconfig", Text, "").key("global.kubeconfig"),
    option("kubelet-config-file", Text, "/podresources/config.yaml").key("topologyExporter.kubeletConfigFile"),
    option("max-events-per-second", Number, "1").key("topologyExporter.maxEventPerTimeUnit").no_effect(PACE),
    option("metrics-cert-file", Text, "tls.crt").key("topologyExporter.metricsTLS.certFile"),
    option("metrics-certs-dir", Text, "/etc/secrets/rte").key("topologyExporter.metricsTLS.certsDir"),
    option("metrics-ip", Text, "0.0.0.0").key("topologyExporter.metricsAddress"),
    option("metrics-key-file", Text, "tls.key").key("topologyExporter.metricsTLS.keyFile"),
    option("metrics-mode", Text, "disabled").key("topologyExporter.metricsMode"),
    option("metrics-port", Number, "2112").key("topologyExporter.metricsPort"),
    option("metrics-tls-cipher-suites", Text, "").key("topologyExporter.metricsTLS.cipherSuites"),
    option("metrics-tls-min-version", Text, "").key("topologyExporter.metricsTLS.minTLSVersion"),
    option("metrics-want-cli-auth", Bool, "false").key("topologyExporter.metricsTLS.wantCliAuth"),
    option("no-publish", Bool, "false").key("nrtUpdater.noPublish"),
    option("notify-file", Text, "").key("topologyExporter.notifyFilePath"),
    option("oneshot", Bool, "false").key("nrtUpdater.oneShot"),
    option("patch-mode", Bool, "true").key("nrtUpdater.patchMode").no_effect(VERBS),
    option("patch-resync", Number, "10").key("nrtUpdater.patchResync").no_effect(VERBS),
    option("podreadiness", Bool, "true").key("topologyExporter.podReadinessEnable"),
    option("podresources-socket", Text, "unix:///podresources/kubelet.sock")
        .key("topologyExporter.podResourcesSocketPath"),
    option("pods-fingerprint", Bool, "true").key("resourceMonitor.podSetFingerprint"),
    option("pods-fingerprint-method", Text, "with-exclusive-resources").key("resourceMonitor.podSetFingerprintMethod"),
    option("pods-fingerprint-status-file", Text, "").key("resourceMonitor.podSetFingerprintStatusFile"),
    option("reference-container", Text, "")
        .key("topologyExporter.referenceContainer")
        .no_effect("the kubelet lists only exclusive CPUs, so there is no shared pool to take away"),
    option("refresh-node-resources", Bool, "false")
        .key("resourceMonitor.refreshNodeResources")
        .no_effect("what the kubelet offers is always kept current"),
    option("sleep-interval", Duration, "60s").key("topologyExporter.sleepInterval"),
    option("sysfs", Text, "/sys").key("resourceMonitor.sysfsRoot"),
    option("topology-manager-policy", Text, ""),
    option("topology-manager-scope", Text, ""),
    option("topologyExporter.timeUnitToLimitEvents", Duration, "1s")
        .key("topologyExporter.timeUnitToLimitEvents")
        .no_effect(PACE),
    option("v", Number, "2").key("global.verbose"),
    option("version", Bool, "false"),
    option("watch-namespace", Text, "").key("resourceMonitor.namespace"),
];
