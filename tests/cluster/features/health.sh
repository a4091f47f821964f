# shellcheck shell=bash
# The NodeManager takes 22 and 24 from the executor to mean that the node is
# broken. A job must not be able to say so with its own exit status.

configure_health() {
    :
}

check_health() {
    local status job
    for status in 22 24; do
        job=$(start_job alice)
        tell_job "$job" "exit $status"
        expect_equal "health: a job that exits $status is reported with status 1" 1 "$(exit_status "$job")"
        expect_match "health: its diagnostics give the true status, $status" \
            "the container exited with status $status," "$(client diagnostics "$job")"
    done

    # Starting a job takes further heartbeats, which would have brought the bad news.
    job=$(start_job bob)
    expect_equal 'health: the node is still healthy' RUNNING "$(client node-state)"
    tell_job "$job" 'exit 23'
    expect_equal 'health: another status reaches YARN unchanged' 23 "$(exit_status "$job")"
}
