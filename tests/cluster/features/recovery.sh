# shellcheck shell=bash
# Containers outlive the NodeManager, and the next one picks them up.

configure_recovery() {
    yarn_config yarn.nodemanager.recovery enabled=true supervised=true dir="$NODE/home/yarn/recovery"
}

user_has_no_process() {
    [[ -z $(processes_of_user "$1") ]]
}

# check_restart SIGNAL
check_restart() {
    local label="recovery after SIG$1" survivor container pid quitter
    survivor=$(start_job alice)
    quitter=$(start_job bob)
    container=$(container_id "$survivor")
    pid=$(ask_job "$survivor" 'echo $$')

    stop_nodemanager "$1"
    tell_job "$quitter" 'exit 43'
    wait_for "$quitter to exit" user_has_no_process bob
    start_nodemanager
    wait_for_nodemanager

    expect_equal "$label: YARN gets the status of a job that ended meanwhile" 43 "$(exit_status "$quitter")"
    expect_equal "$label: the other job is still running" "$pid" "$(ask_job "$survivor" 'echo $$')"
    expect_access "$label: it is still denied the GPUs" "$survivor" "$DENIED" nvidia "${YARN_MINORS[@]}"
    tell_job "$survivor" 'exit 42'
    expect_equal "$label: YARN gets its status when it ends" 42 "$(exit_status "$survivor")"
    expect_nothing_left "$label: it" alice "$survivor" "$container"
}

check_recovery() {
    check_restart TERM
    check_restart KILL
}
