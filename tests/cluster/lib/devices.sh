# shellcheck shell=bash
# What the GPU plugin and the pluggable device framework must both achieve.
#
# The devices are nodes with no driver, so opening one fails either way: with
# ENXIO if the cgroup allows it, and with EPERM if not.

readonly ALLOWED='No such device or address' DENIED='Operation not permitted'
# The admin's minor is a prefix of two others, to catch numbers compared as text.
readonly YARN_MINORS=(0 10 11) ADMIN_DENIED_MINOR=1
admin_denied_devices=()

# add_devices NAME MAJOR: makes the nodes $NODE/dev/NAME<minor>.
add_devices() {
    local minor
    for minor in "${YARN_MINORS[@]}" "$ADMIN_DENIED_MINOR"; do
        mknod -m 666 "$NODE/dev/$1$minor" c "$2" "$minor"
    done
    admin_denied_devices+=("$2:$ADMIN_DENIED_MINOR")
}

configure_denied_devices() {
    executor_config '[devices]' module.enabled=true \
        devices.denied-numbers="$(join_with_commas "${admin_denied_devices[@]}")"
}

# module_argument JOB MODULE OPTION: what the NodeManager passed for the job's container.
module_argument() {
    sed -n "/Command Array.* $2, .*$(container_id "$1")/s/.* $3, \([^] ]*[0-9m]\).*/\1/p" \
        "$NODEMANAGER_LOG"
}

# expect_access DESCRIPTION JOB OUTCOME DEVICE_NAME MINOR...
expect_access() {
    local description=$1 job=$2 outcome=$3 name=$4 minor expected='' actual=''
    shift 4
    (($# > 0)) || expected='at least one device to try'
    for minor; do
        expected+="$name$minor: $outcome; "
        actual+="$name$minor: $(try_open "$job" "$NODE/dev/$name$minor"); "
    done
    expect_equal "$description" "$expected" "$actual"
}

# check_two_tenants LABEL RESOURCE DEVICE_NAME GRANT_READER
# GRANT_READER prints the minors that YARN granted to a job, one a line.
check_two_tenants() {
    local label=$1 resource=$2 name=$3 grant_reader=$4 user other
    local -A jobs minors
    local own others
    jobs[alice]=$(submit_job alice "resource:$resource=1")
    jobs[bob]=$(submit_job bob "resource:$resource=2")
    for user in alice bob; do
        wait_for_job "${jobs[$user]}"
        minors[$user]=$("$grant_reader" "${jobs[$user]}")
    done
    expect_equal "$label: YARN shares the devices out between alice and bob" \
        "${YARN_MINORS[*]}" "$(printf '%s\n' "${minors[@]}" | sort -n | xargs)"

    for user in alice bob; do
        [[ $user == alice ]] && other=bob || other=alice
        mapfile -t own <<<"${minors[$user]}"
        mapfile -t others <<<"${minors[$other]}"
        expect_equal "$label: $user's job runs as $user, with $user's groups" \
            "$(id "$user")" "$(ask_job "${jobs[$user]}" id)"
        expect_access "$label: $user opens the granted devices" \
            "${jobs[$user]}" "$ALLOWED" "$name" "${own[@]}"
        expect_access "$label: $user gets EPERM on $other's devices" \
            "${jobs[$user]}" "$DENIED" "$name" "${others[@]}"
        expect_access "$label: $user gets EPERM on the admin-denied device" \
            "${jobs[$user]}" "$DENIED" "$name" "$ADMIN_DENIED_MINOR"
        # An isolated job does not even find them.
        [[ -n ${is_isolated:-} ]] ||
            check_privacy "$label: $user cannot read $other's" "${jobs[$user]}" "${jobs[$other]}"
    done
    end_jobs "${jobs[@]}"
}

# check_privacy LABEL READER_JOB OWNER_JOB
check_privacy() {
    local label=$1 reader=$2 owner=$3 work pid what
    work=$(work_dir "$owner")
    # World-readable, so that only the directories made by the executor protect it.
    pid=$(ask_job "$owner" 'echo secret >data; chmod 644 data; echo $$')
    local -A paths=([files]=$work/data [logs]=$(log_dir "$owner")/stdout
        [tokens]=$work/container_tokens ['process memory']=/proc/$pid/mem)
    for what in files logs tokens 'process memory'; do
        expect_equal "$label $what" 'owner: opened; other: Permission denied' \
            "owner: $(try_open "$owner" "${paths[$what]}"); other: $(try_open "$reader" "${paths[$what]}")"
    done
}
