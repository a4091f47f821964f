# shellcheck shell=bash
# Starts jobs and acts inside them. A job is an application whose only container,
# its ApplicationMaster, runs ./job. It goes by its application id.

# submit_job USER [SETTING]...: prints the job's id. See java/Client.java for the settings.
submit_job() {
    local user=$1
    shift
    client submit "$user" "$NODE/job 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr" "$@"
}

# start_job: like submit_job, but returns once the job runs.
start_job() {
    local job
    job=$(submit_job "$@")
    wait_for_job "$job"
    echo "$job"
}

wait_for_job() {
    wait_for "$1 to start" job_has_started "$1"
}

job_has_started() {
    work_dir "$1" >/dev/null && return
    ! job_has_ended "$1" || die "$1 did not start: $(client diagnostics "$1")"
    return 1
}

job_has_ended() {
    [[ $(client state "$1") =~ FINISHED|FAILED|KILLED ]]
}

work_dir() {
    local markers=("$NODE"/disk*/local/usercache/*/appcache/"$1"/*/container-id)
    [[ -s ${markers[0]:-} ]] && echo "${markers[0]%/*}"
}

# log_dir JOB: the one of its log directories that the NodeManager gave it for output.
log_dir() {
    local outputs=("$NODE"/disk*/logs/"$1"/*/stdout)
    echo "${outputs[0]%/*}"
}

container_id() {
    cat "$(work_dir "$1")/container-id"
}

# tell_job JOB COMMAND: does not wait for the command.
tell_job() {
    local directory
    directory=$(work_dir "$1") || die "$1 is not running"
    echo "$2" 1<>"$directory/requests"
}

# ask_job JOB COMMAND: prints the command's output.
ask_job() {
    local reply deadline=$((SECONDS + PATIENCE / 3))
    reply=$(work_dir "$1")/reply
    tell_job "$1" "$2"
    until [[ -e $reply ]]; do
        ((SECONDS < deadline)) || die "$1 did not answer: $2"
        sleep 0.05
    done
    cat "$reply"
    rm "$reply"
}

# try_open JOB PATH: prints "opened", or why the job could not open PATH.
try_open() {
    local outcome
    outcome=$(ask_job "$1" "true <'$2' && echo opened")
    echo "${outcome##*: }"
}

# exit_status JOB: waits for the end, and prints the status that the ResourceManager was told.
exit_status() {
    local diagnostics
    wait_for "$1 to end" job_has_ended "$1"
    diagnostics=$(client diagnostics "$1")
    if [[ $diagnostics =~ exitCode:\ (-?[0-9]+) ]]; then
        echo "${BASH_REMATCH[1]}"
    else
        echo "$diagnostics"
    fi
}

# end_jobs JOB...: returns once their resources are free again.
end_jobs() {
    local job
    for job; do
        tell_job "$job" 'exit 0'
    done
    for job; do
        wait_for "$job to end" job_has_ended "$job"
    done
}

processes_of_user() {
    ps -o pid=,stat=,args= -u "$1" || true
}

# cgroups_of CONTAINER_ID
cgroups_of() {
    find /sys/fs/cgroup -ignore_readdir_race -type d -name "*$1" -prune 2>/dev/null || true
}

# local_files_of JOB: the directories of the application and its container, on all disks.
local_files_of() {
    find "${LOCAL_DIRS[@]}" -name "*${1#application}*" -prune 2>/dev/null || true
}

# expect_nothing_left LABEL USER JOB CONTAINER_ID
expect_nothing_left() {
    expect_soon_none "$1 leaves no process" processes_of_user "$2"
    expect_soon_none "$1 leaves no cgroup" cgroups_of "$4"
    expect_soon_none "$1 leaves no local directory" local_files_of "$3"
}
