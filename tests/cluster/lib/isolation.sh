# shellcheck shell=bash disable=SC2154
# Runs a scenario where it cannot change this machine.

readonly SCENARIO_TIME_LIMIT=1500
# When unshare ends, so does everything in the pid namespace.
readonly NAMESPACES=(unshare --mount --pid --net --uts --ipc --mount-proc --fork --kill-child)

describe_place() {
    case $1 in
    host-*) echo "cgroup ${1#host-} on this machine" ;;
    guest-*) echo "cgroup ${1#guest-} in a guest" ;;
    systemd-*) echo "cgroup ${1#systemd-} in a guest under systemd" ;;
    esac
}

# usable_place PLACE: a guest stands in for a machine that lacks the hierarchy.
usable_place() {
    if [[ $1 == host-* ]] && ! own_cgroup "${1#host-}" >/dev/null; then
        echo "guest-${1#host-}"
    else
        echo "$1"
    fi
}

# own_cgroup v1|v2: prints the directory of our cgroup in the hierarchy that
# controls devices, or fails.
own_cgroup() {
    local mount_filter=(-t cgroup2) controllers='' mount_point mount_root path
    if [[ $1 == v1 ]]; then
        mount_filter=(-t cgroup -O devices) controllers=devices
    fi
    read -r mount_point mount_root < <(findmnt -rn "${mount_filter[@]}" -o TARGET,FSROOT) || return
    path=$(sed -n "s/^[0-9]*:$controllers://p" /proc/self/cgroup)
    path=$mount_point${path#"${mount_root%/}"}
    [[ -w $path/cgroup.procs ]] && echo "${path%/}"
}

# run_isolated PLACE COMMAND...
run_isolated() {
    local place=$1
    shift
    if [[ $place == host-* ]]; then
        run_in_nested_cgroup "$(own_cgroup "${place#host-}")" "$@"
    elif [[ $place == systemd-* ]]; then
        CE_GUEST_TIMEOUT=$SCENARIO_TIME_LIMIT "$checkout/tests/guest/run" "$place" "$@"
    else
        CE_GUEST_TIMEOUT=$SCENARIO_TIME_LIMIT "$checkout/tests/guest/run" "${place#guest-}" \
            "${NAMESPACES[@]}" "$@"
    fi
}

# run_in_nested_cgroup PARENT COMMAND...
run_in_nested_cgroup() (
    cgroup=$(mktemp -d "$1/cluster-test.XXXXXX")
    shift
    trap 'remove_cgroup_tree "$cgroup"' EXIT
    chmod 755 "$cgroup"
    # shellcheck disable=SC2016
    timeout --foreground --signal=KILL "$SCENARIO_TIME_LIMIT" "${NAMESPACES[@]}" \
        sh -c 'echo 0 >"$0/cgroup.procs" && exec unshare --cgroup "$@"' "$cgroup" "$@" </dev/null
)

# After an interrupt the namespace's processes may take a moment to go.
remove_cgroup_tree() {
    local attempts=50
    until find "$1" -depth -type d -delete 2>/dev/null; do
        ((--attempts > 0)) || die "cannot remove $1"
        sleep 0.1
    done
}
