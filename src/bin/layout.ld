/* Puts the code that a usual call runs side by side. Spread over the whole program, it costs a page
 * fault for every 64 KiB, about a tenth of a short call. This changes addresses only, and a pattern
 * that matches nothing does no harm. In a mangled name, a word's length stands before it. */
SECTIONS {
    .text.every_call : {
        *(.text .text.main .text.*executor8executor3run* .text.*executor3cli5parse*)
        *(.text.*executor6config* .text.*executor12installation* .text.*executor5names* .text.*executor3sys*)
        *(.text.*executor7devices* .text.*executor8identity* .text.*executor6report*)
        *(.text.*executor5files4walk* .text.*open_regular* .text.*read_at_most*)
        *(.text.*configparser* .text.*hashbrown* .text.*3nix* .text.*4caps*)
        *(.text.*3std4path* .text.*3std3env* .text.*3sys2fs* .text.*3sys4args* .text.*3sys6random*)
        *(.text.*__rust_alloc* .text.*raw_vec* .text.*5alloc3str* .text.*5alloc6string* .text.*5alloc3f*)
        *(.text.*4core3str* .text.*4core4hash* .text.*4core3fmt* .text.*4core4iter* .text.*4core5array*)
        *(.text.*core..str* .text.*core..hash* .text.*core..fmt* .text.*core..iter*)
        *(.text.*drop_in_place* .text.*memchr* .text.*insertion_sort* .text.*from_sorted_iter* .text.*dying_next*)
    }
    .text.usual_commands : {
        *(.text.*clap_builder6parser* .text.*clap_builder7builder* .text.*clap_builder4util* .text.*clap_lex*)
        *(.text.*drop_slow* .text.*4core5error* .text.*type_id* .text.*4once* .text.*3std2io* .text.*3std2fs*)
        *(.text.*executor3cli* .text.*executor8executor* .text.*executor6cgroup* .text.*executor5files*)
        *(.text.*executor9container* .text.*executor10subprocess* .text.*executor9resources7summary*)
    }
} INSERT BEFORE .text;
