/* Puts the code that a usual call runs side by side. Spread over the whole program, it costs a page
 * fault for every 64 KiB, about a tenth of a short call. This changes addresses only, and a pattern
 * that matches nothing does no harm. In a mangled name, a word's length stands before it.
 * `perf record -e page-faults` on a build that is not stripped shows what is missing here. */
SECTIONS {
    .text.every_call : {
        *(.text .text.main .text.*executor8executor3run* .text.*executor8executor4main* .text.*executor3cli5parse*)
        *(.text.*executor6config[0-9]* .text.*executor12installation* .text.*executor5names* .text.*executor3sys[78]*)
        *(.text.*executor7devices[467]p* .text.*4walk4Node* .text.*loose_ends* .text.*open_regular* .text.*read_at_most*)
        *(.text.*configparser* .text.*_ZN9hashbrown* .text.*drop_in_place*hash* .text.*HashMap*from_iter* .text.*4core4hash*)
        *(.text.*core..hash* .text.*3sys6random* .text.*3nix3sys[48]* .text.*4path*Component* .text.*4path*Path*_[jp]*)
        *(.text.*3std3env7* .text.*symlink_metadata* .text.*4unix8readlink* .text.*try_statx* .text.*3sys4args*)
        *(.text.*__rust_*alloc .text.*raw_vec*grow* .text.*raw_vec*reserve* .text.*5c_str* .text.*alloc3str*replace*)
        *(.text.*6String*write_str* .text.*format_inner* .text.*4core3fmt5write* .text.*Formatter3pad)
        *(.text._ZN4core3str* .text.*3str8converts* .text.*CharSearcher* .text.*6memchr*)
        *(.text.*Filter*4next* .text.*and_then_or_clear* .text.*try_map* .text.*insertion_sort_shift* .text.__udivti3)
        *(.text.*from_sorted_iter* .text._ZN*dying_next* .text.*RF$T*Display* .text.*drop_in_place*BTreeSet*)
        *(.text.*drop_in_place*executor..config* .text.*drop_in_place*executor..cli* .text.*drop_in_place*Flatten*)
        *(.text.*GenericShunt*4next*)
    }
    .text.device_calls : {
        *(.text.*executor8executor* .text.*executor8identity* .text.*executor3cli7modules* .text.*executor7devices*)
        *(.text.*executor..devices*Display* .text.*4caps4base* .text.*3nix[56]* .text.*Error*Errno*4from*)
        *(.text.*executor6cgroup*device_[lr]* .text.*executor6cgroup[679][CVh]* .text.*executor5files[34][dw]*)
        *(.text.*6Parser1[2569]* .text.*6Parser5react* .text.*ArgMatcher[0-9]* .text.*11try_get_one* .text.*validator*conflicts*)
        *(.text.*Command11_build_self* .text.*required_graph* .text.*_do_parse* .text.*flat_map* .text.*clap_lex*)
        *(.text.*StringValueParser* .text.*parse_ref_* .text.*7type_id* .text.*Error5cause* .text._ZN*drop_slow*)
        *(.text.*drop_in_place*clap_builder..[bp]* .text.*drop_in_place*executor..[ce]* .text.*drop_in_place*Flock*)
        *(.text.*pad_integral* .text.*3num3imp*Display* .text._ZN*Write*write_* .text.*SpecFromIterNested* .text.*6concat*)
        *(.text.*drop_in_place$LT$alloc..string* .text.*error..Context*7context17*)
    }
    .text.container_calls : {
        *(.text.*executor3cli[46]* .text.*executor3sys* .text.*executor6report* .text.*executor5files* .text.*executor..names*)
        *(.text.*executor9container* .text.*executor10subprocess* .text.*executor9resources7summary* .text.*executor6cgroup*)
        *(.text.*3std2io[0-9]* .text.*4once* .text.*once_lock* .text.*3std4path* .text.*6open_c* .text.*OpenOptions* .text.*count_chars*)
        *(.text.*ByteStr*Display* .text.*6String*Display* .text.*try_allocate_in* .text.*6to_vec* .text.*Timespec* .text.*4pair*)
        *(.text.*StrSearcher* .text.*3std6thread* .text.*thread_local* .text.*drop_in_place*container_executor*)
    }
} INSERT BEFORE .text;
