/* Moves code that a running agent never needs away from the code that it does.
 *
 * The kernel maps a program 64 kB at a time, so cold code between hot functions counts as resident memory.
 * A pattern names a crate or module as v0 mangling spells it, its length first, and so also takes the
 * generic code that is instantiated for its types. A stale or missing pattern costs memory and nothing else. */
SECTIONS {
    .text.cold : {
        /* The other commands. */
        *(.text.*9numawatch9admission* .text.*9numawatch9diagnosis* .text.*9numawatch8manifest*)
        *(.text.*9numawatch5usage* .text.*9numawatch9workloads*)
        *(.text.*3cli6doctor* .text.*3cli5evict* .text.*3cli7explain* .text.*3cli3fit*)
        *(.text.*3cli6report* .text.*3cli4scan* .text.*3cli5table* .text.*3cli3top*)
        *(.text.*13clap_complete* .text.*11tungstenite*)
        /* Parts of the agent that are off by default. */
        *(.text.*9numawatch6cgroup* .text.*9numawatch8eviction* .text.*9numawatch8pressure*)
        *(.text.*9numawatch6dropin* .text.*11loona_hpack* .text.*2h26server*)
        /* Errors and backtraces. */
        *(.text.*19serde_path_to_error* .text.*17annotate_snippets*)
        *(.text.*5gimli* .text.*9addr2line* .text.*11miniz_oxide* .text.*14rustc_demangle*)
        /* What kube needs for a kubeconfig's `auth-provider`. */
        *(.text.*13jsonpath_rust* .text.*4pest* .text.*14regex_automata* .text.*12regex_syntax* .text.*12aho_corasick*)
    }
} INSERT AFTER .text;
