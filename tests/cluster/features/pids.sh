# shellcheck shell=bash
# The admin's cap on processes, of which the NodeManager knows nothing. Only for guests.

readonly PIDS_MAX=40

configure_pids() {
    executor_config '[resources]' module.enabled=true resources.pids-max=$PIDS_MAX
}

check_pids() {
    local job container
    job=$(start_job alice)
    container=$(container_id "$job")
    # Unlike bash, dash gives up at the first refused fork.
    expect_match 'pids: a job that keeps forking is stopped' 'Cannot fork' \
        "$(ask_job "$job" "dash -c 'for _ in \$(seq $((2 * PIDS_MAX))); do sleep 1000 & done'")"
    expect_equal 'pids: it got as far as the cap, less the shell that gave up' $((PIDS_MAX - 1)) \
        "$(pgrep --count --uid alice)"
    end_jobs "$job"
    expect_match 'pids: its stderr log says why' "container-executor: process limit reached: .*$PIDS_MAX" \
        "$(cat "$(log_dir "$job")/stderr")"
    expect_nothing_left 'pids: it' alice "$job" "$container"
}
