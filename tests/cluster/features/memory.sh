# shellcheck shell=bash
# The NodeManager's own cgroup limits, and what we tell users and admins about them.

configure_memory() {
    yarn_config yarn.nodemanager resource.{memory.enabled,memory.enforced,cpu.enabled}=true \
        pmem-check-enabled=false
}

# granted_bytes CONTAINER_ID
granted_bytes() {
    ce_admin inspect --json | jq --arg id "$1" '.containers[] | select(.id == $id) | .memory.granted_bytes'
}

check_memory() {
    # YARN rounds a request up to a multiple of its minimum allocation.
    local requested_mib=200 granted_mib=256 hog neighbour container
    hog=$(submit_job alice "resource:memory-mb=$requested_mib")
    neighbour=$(submit_job bob)
    wait_for_job "$hog"
    wait_for_job "$neighbour"
    container=$(container_id "$hog")

    expect_equal "memory: inspect shows a request for $requested_mib MiB as YARN's grant of $granted_mib" \
        $((granted_mib << 20)) "$(granted_bytes "$container")"

    tell_job "$hog" 'exec tail /dev/zero'
    expect_equal 'memory: a job that overruns its grant is killed' 137 "$(exit_status "$hog")"
    local explanation
    explanation=$(grep '^container-executor: out of memory:' "$(log_dir "$hog")/stderr" || true)
    expect_match 'memory: its stderr log says why, with the limit' "limit.*$granted_mib" "$explanation"
    expect_match 'memory: that line gives the peak' 'peak[^0-9]*2[0-9][0-9]' "$explanation"
    expect_match 'memory: its container-usage.log gives the grant' "memory: granted $granted_mib MiB" \
        "$(cat "$(log_dir "$hog")/container-usage.log")"
    expect_nothing_left 'memory: it' alice "$hog" "$container"

    expect_equal 'memory: its neighbour carries on' bob "$(ask_job "$neighbour" whoami)"
    tell_job "$neighbour" 'kill -KILL $$'
    expect_equal 'memory: a plain SIGKILL gives the same status' 137 "$(exit_status "$neighbour")"
    expect_equal 'memory: a plain SIGKILL is not blamed on memory' 0 \
        "$(grep -c 'out of memory' "$(log_dir "$neighbour")/stderr")"
}
