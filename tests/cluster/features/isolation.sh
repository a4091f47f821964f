# shellcheck shell=bash disable=SC2034
# Two applications of one user, and the NodeManager's shell into one of them. All other jobs are isolated too.

configure_isolation() {
    is_isolated=true
    # Otherwise the NodeManager leaves the limit to a cgroup, even if it makes none.
    yarn_config yarn.nodemanager resource.memory.enforced=false
    executor_top_level_config feature.terminal.enabled=true
    executor_config '[isolation]' module.enabled=true
}

check_isolation() {
    local first second pid hog
    first=$(start_job alice)
    second=$(start_job alice)
    ask_job "$first" 'echo scratch | tee /tmp/first /var/tmp/first >/dev/shm/first; sleep 1234 &'
    pid=$(pgrep --full --uid alice 'sleep 1234')

    expect_equal "isolation: a job does not see the other's scratch files" '' \
        "$(ask_job "$second" 'find /tmp /var/tmp /dev/shm -name first')"
    expect_equal "isolation: it does not see the other's processes" '' "$(ask_job "$second" "pgrep --full 'sleep 123[4]'")"
    expect_equal "isolation: it does not see the other's tokens" 'No such file or directory' \
        "$(try_open "$second" "$(work_dir "$first")/container_tokens")"
    ask_job "$second" "kill -KILL $pid; pkill -KILL sleep" >/dev/null
    expect_equal 'isolation: it cannot signal them' "$pid" "$(pgrep --full --uid alice 'sleep 1234')"
    expect_match "isolation: the NodeManager's shell is in the job's namespaces" 'scratch.*1234' \
        "$(client shell alice "$(container_id "$first")" "cat /tmp/first; pgrep --list-full sleep")"
    expect_equal 'isolation: YARN kills the first' KILLED "$(client kill "$first")"

    hog='(head -c 300M /dev/zero | tail | sleep 1000 &)'
    tell_job "$second" "$hog"
    expect_equal "isolation: the NodeManager counts an orphan's memory, and ends the job" -104 "$(exit_status "$second")"
    expect_soon_none 'isolation: they leave no process' processes_of_user alice
}
