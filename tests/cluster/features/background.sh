# shellcheck shell=bash
# A job that ends before its children, which keep its cgroups busy until the
# NodeManager signals them. Needs a feature that makes cgroups.

configure_background() {
    :
}

check_background() {
    local job container
    job=$(start_job bob)
    container=$(container_id "$job")
    tell_job "$job" 'sleep 1000 & exit 0'
    expect_equal 'background: YARN gets the status of a job that left a child running' 0 \
        "$(exit_status "$job")"
    expect_nothing_left 'background: it' bob "$job" "$container"
}
