# shellcheck shell=bash
# The admin's denied list on a node with no device plugin, where the NodeManager
# calls no module and makes no cgroup.

configure_denied() {
    add_devices card 61
}

check_denied() {
    local job
    job=$(start_job alice)
    expect_access 'denied: with no plugin, a job gets EPERM on the admin-denied device' \
        "$job" "$DENIED" card "$ADMIN_DENIED_MINOR"
    expect_access 'denied: it opens the other devices' "$job" "$ALLOWED" card "${YARN_MINORS[@]}"
    end_jobs "$job"
}
