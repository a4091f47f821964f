# shellcheck shell=bash
# The NodeManager deletes an application's logs, which the job's user owns.

configure_retention() {
    yarn_config yarn.nodemanager log.retain-seconds=1
}

logs_of() {
    find "${LOG_DIRS[@]}" -maxdepth 1 -name "$1"
}

check_retention() {
    local job
    job=$(start_job bob)
    expect_equal 'retention: a running application has a log directory on each disk' \
        "${#LOG_DIRS[@]}" "$(logs_of "$job" | wc -l)"
    client kill "$job" >/dev/null
    expect_soon_none 'retention: a killed application leaves no log directory' logs_of "$job"
}
