# shellcheck shell=bash
# A killed application leaves nothing behind. Needs a feature that makes cgroups.

configure_kill() {
    :
}

check_kill() {
    local job container
    job=$(start_job alice)
    container=$(container_id "$job")
    ask_job "$job" 'mkdir -p closed/inner; touch closed/inner/file; chmod 0 closed/inner closed'
    ask_job "$job" '(trap "" TERM; sleep 1000 & setsid sleep 1000 &)'
    wait_for "$job to start its children" has_two_sleepers alice

    expect_equal 'kill: one process of the job has left its session' 2 \
        "$(ps -o sid= -p "$(pgrep -d, --exact --uid alice sleep)" | sort -u | wc -l)"
    expect_match 'kill: the job has a cgroup' "/hadoop-yarn/$container" "$(cgroups_of "$container")"
    expect_equal 'kill: YARN kills the application' KILLED "$(client kill "$job")"
    expect_nothing_left 'kill: the application' alice "$job" "$container"
}

has_two_sleepers() {
    (($(pgrep --count --exact --uid "$1" sleep) == 2))
}
