/* Moves code that a running agent never needs away from the code that it does.
 *
 * The kernel maps a program 64 kB at a time, so cold code between hot functions counts as resident memory.
 * A pattern names a crate or module as v0 mangling spells it, its length first, and so also takes the
 * generic code that is instantiated for its types. A stale or missing pattern costs memory and nothing else. */
SECTIONS {
    .text.cold : {
        /* The other commands. */
        *(.text.*9numawatch6decide9admission* .text.*9numawatch6decide6doctor* .text.*9numawatch6decide7explain*)
        *(.text.*9numawatch6decide4diff* .text.*9numawatch7sources8manifest* .text.*9numawatch6report*)
        *(.text.*9numawatch3cli6doctor* .text.*9numawatch3cli5evict* .text.*9numawatch3cli7explain*)
        *(.text.*9numawatch3cli3fit* .text.*9numawatch3cli6report* .text.*9numawatch3cli4scan*)
        *(.text.*9numawatch3cli5table* .text.*9numawatch3cli3top*)
        *(.text.*9numawatch8extender* .text.*9numawatch6decide5fleet*)
        *(.text.*9numawatch3cli6source* .text.*9numawatch3cli6survey* .text.*9numawatch3cli7version*)
        *(.text.*9numawatch6decide3fit* .text.*9numawatch7sources7cluster5nodes* .text.*9numawatch7sources4node10agent_link*)
        *(.text.*9numawatch7sources4node5local* .text.*9numawatch7sources4node6remote* .text.*9numawatch7sources4node6locate*)
        *(.text.*9numawatch3cli4plan* .text.*9numawatch6decide4plan* .text.*9numawatch5model16cluster_snapshot*)
        *(.text.*9numawatch7sources7cluster7capture* .text.*9numawatch7sources7cluster8template*)
        *(.text.*13clap_complete* .text.*11tungstenite*)
        /* What the agent needs only when a pod is rejected, or a command asks. */
        *(.text.*9numawatch6decide9rejection* .text.*9numawatch7sources4node10inspection* .text.*10next_start*)
        *(.text.*9numawatch7sources4host3pci* .text.*9numawatch7sources4host3irq* .text.*9numawatch5model8locality*)
        *(.text.*9numawatch7sources7cluster3dra* .text.*9numawatch7sources7kubelet8checksum*)
        /* Parts of the agent that are off by default. */
        *(.text.*9numawatch7sources4host6cgroup* .text.*9numawatch5model7cgroups*)
        *(.text.*9numawatch6decide8eviction* .text.*9numawatch6decide8pressure*)
        *(.text.*9numawatch5agent5tasks8eviction* .text.*9numawatch5agent5tasks8katalyst*)
        *(.text.*9numawatch5agent5tasks4peer* .text.*9numawatch3cli6dropin*)
        *(.text.*9numawatch5serve3tls* .text.*9numawatch5serve11grpc_health* .text.*12tonic_health*)
        *(.text.*11loona_hpack* .text.*2h26server*)
        /* Errors and backtraces. */
        *(.text.*19serde_path_to_error* .text.*17annotate_snippets*)
        *(.text.*5gimli* .text.*9addr2line* .text.*11miniz_oxide* .text.*14rustc_demangle*)
        /* What kube needs for a kubeconfig's `auth-provider`. */
        *(.text.*13jsonpath_rust* .text.*4pest* .text.*14regex_automata* .text.*12regex_syntax* .text.*12aho_corasick*)
    }
} INSERT AFTER .text;
