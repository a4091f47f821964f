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

    # timeout makes a process group of its own, in which xz is still at work when the job ends.
    job=$(start_job bob)
    container=$(container_id "$job")
    tell_job "$job" "timeout 60 bash -c 'seq 300000 > >(xz >$NODE/home/bob/out.xz)'; exit 0"
    wait_for "$job to end" job_has_ended "$job"
    expect_nothing_left 'background: a job that ends before its compressor' bob "$job" "$container"
    expect_equal 'background: the compressor has finished its file' 300000 \
        "$(xz --decompress <"$NODE/home/bob/out.xz" | wc -l)"
}
