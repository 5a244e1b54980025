/* Moves code that a running agent never needs away from the code that it does.
 *
 * The kernel maps a program 64 kB at a time, so cold code between hot functions counts as resident memory.
 * A pattern names a crate or module as v0 mangling spells it, its length first, and so also takes the
 * generic code that is instantiated for its types. The first match wins. A stale or missing pattern costs memory and nothing else. */
SECTIONS {
    /* The compiler keeps one of several equal functions, under any of their names. So these may be hot, whatever they are for. */
    .text.shared : {
        *(.text.*5alloc7raw_vec* .text.*5alloc5boxed*new_uninit_in* .text.*5alloc4sync*drop_slow* .text.*18allocate_for_slice*)
        *(.text.*5btree4node* .text.*5btree6remove* .text.*8BTreeMap*6insert* .text.*5btree3map*4Iter*4next*)
        *(.text.*5alloc*5Clone5clone* .text.*13clone_subtree* .text.*9to_vec_in* .text.*10into_owned* .text.*4core3str4iter*4next*)
        *(.text.*13drop_in_place* .text.*11insert_tail* .text.*4core3any* .text.*3std4sync*once* .text.*9from_elem*)
        *(.text._R*4core3str[e7]* .text._R?[vN]*4core3fmtR* .text.*4core6option*9PartialEq2eq* .text.*4http6header3map*)
        /* Every command's flags are defined at the start. */
        *(.text.*12clap_builder6derive* .text.*12value_parser* .text.*12clap_builder6parser* .text.*9any_value*)
    }
    .text.cold : {
        /* The other commands. */
        *(.text.*6decide9admission* .text.*6decide6doctor* .text.*6decide7explain* .text.*6decide4diff* .text.*6decide3fit*)
        *(.text.*6decide5fleet* .text.*6decide4plan* .text.*9numawatch8extender* .text.*9numawatch6report*)
        *(.text.*3cli6doctor* .text.*3cli5evict* .text.*3cli7explain* .text.*3cli3fit* .text.*3cli6report* .text.*3cli4scan*)
        *(.text.*3cli9scan_diff* .text.*3cli5table* .text.*3cli3top* .text.*3cli6source* .text.*3cli6survey* .text.*3cli7version*)
        *(.text.*3cli4plan* .text.*3cli6output* .text.*3cli7capture* .text.*5model16cluster_snapshot* .text.*5model9candidate*)
        *(.text.*7sources8manifest* .text.*7sources4node10agent_link* .text.*7sources4node5local* .text.*7sources4node6remote*)
        *(.text.*7sources4node6locate* .text.*7sources4node5saved* .text.*7sources7cluster5nodes* .text.*7sources7cluster7capture*)
        *(.text.*7sources7cluster8template* .text.*5model7cluster5stats* .text.*5model7cluster8selector*)
        *(.text.*13clap_complete* .text.*13help_template* .text.*11tungstenite* .text.*12serde_saphyr3ser*)
        /* What the agent needs only when a pod is rejected, or a command asks. */
        *(.text.*6decide9rejection* .text.*7sources4node10inspection* .text.*5model10next_start* .text.*7sources7kubelet10next_start*)
        *(.text.*7sources4host3pci* .text.*7sources4host3irq* .text.*5model8locality* .text.*5model3dra*)
        *(.text.*7sources7cluster3dra* .text.*7sources7kubelet8checksum* .text.*6decide3nrt10pod_search*)
        /* Parts of the agent that are off by default. */
        *(.text.*7sources4host6cgroup* .text.*5model7cgroups* .text.*6decide8eviction* .text.*6decide8pressure*)
        *(.text.*5agent5tasks8eviction* .text.*5agent5tasks8katalyst* .text.*5agent5tasks4peer* .text.*3cli6dropin*)
        *(.text.*5serve3tls* .text.*5serve11grpc_health* .text.*12tonic_health* .text.*11loona_hpack* .text.*2h26server*)
        *(.text.*6rustls6server* .text.*5rcgen* .text.*5tls12*)
        /* Errors and backtraces. */
        *(.text.*19serde_path_to_error* .text.*17annotate_snippets*)
        *(.text.*5gimli* .text.*9addr2line* .text.*11miniz_oxide* .text.*14rustc_demangle*)
        /* What kube needs for a kubeconfig's `auth-provider` and `exec`. */
        *(.text.*13jsonpath_rust* .text.*4pest* .text.*14regex_automata* .text.*12regex_syntax* .text.*12aho_corasick*)
        *(.text.*18AuthProviderConfig* .text.*ExecCredential* .text.*15ExecAuthCluster* .text.*10ExecConfig* .text.*3std7process*)
    }
} INSERT AFTER .text;
