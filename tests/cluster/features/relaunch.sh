# shellcheck shell=bash
# The NodeManager starts a failed container again in the same directories. Needs gpu.

configure_relaunch() {
    :
}

has_been_launched_twice() {
    (($(wc -l <"$(work_dir "$1")/launches") == 2))
}

check_relaunch() {
    local job container
    job=$(start_job bob relaunch:7=1)
    container=$(container_id "$job")
    tell_job "$job" 'echo kept >state; exit 7'
    wait_for "$job to be relaunched" has_been_launched_twice "$job"

    expect_equal 'relaunch: the job finds the files of its first run' kept "$(ask_job "$job" 'cat state')"
    expect_access 'relaunch: it is still denied the GPUs' "$job" "$DENIED" nvidia "${YARN_MINORS[@]}"
    tell_job "$job" 'exit 42'
    expect_equal 'relaunch: YARN gets the status of the last run' 42 "$(exit_status "$job")"
    expect_nothing_left 'relaunch: it' bob "$job" "$container"
}
