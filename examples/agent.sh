#!/bin/sh
# A whole node agent: runs COMMAND as USER with 256 MiB, 64 processes and no access to GPU 1.
# Run it as a member of the executor's group, with a DIR that the agent owns.
#
#   agent.sh EXECUTOR DIR USER COMMAND
set -eu
executor=$1 dir=$2 user=$3 command=$4
app=application_0_$$ id=container_0_$$_01_000001 cgroups=

# shellcheck disable=SC2317 # The trap calls it.
clean_up() {
    set +e
    # What the job has left in its process group is the agent's to end.
    [ -e "$dir/private/$id.pid" ] && "$executor" "$user" "$user" 2 "$(cat "$dir/private/$id.pid")" 9 >/dev/null 2>&1
    "$executor" "$user" "$user" 3 "$dir/local/usercache/$user/appcache/$app" >/dev/null
    rm -f "$dir/private/$id".*
    for cgroup in $cgroups; do
        # A cgroup is busy until its processes have died.
        for pause in 0.01 0.1 1 10; do
            rmdir "$cgroup" 2>/dev/null || [ ! -d "$cgroup" ] && break
            sleep "$pause"
        done
    done
}
trap clean_up EXIT

mkdir -p "$dir/local/usercache" "$dir/logs" "$dir/private"
printf '#!/bin/sh\n%s\n' "$command" >"$dir/private/$id.sh"
: >"$dir/private/$id.tokens"

# The module prints the cgroups that it has set up. Only v1 has another for devices.
cgroups=$("$executor" --module-resources --container_id "$id" --memory 256m --pids 64)
if [ -d /sys/fs/cgroup/devices ]; then
    mkdir "/sys/fs/cgroup/devices/hadoop-yarn/$id"
    cgroups="$cgroups /sys/fs/cgroup/devices/hadoop-yarn/$id"
fi
"$executor" --module-gpu --container_id "$id" --excluded_gpus 1

"$executor" "$user" "$user" 1 "$app" "$id" "$dir/local/usercache/$user/appcache/$app/$id" \
    "$dir/private/$id.sh" "$dir/private/$id.tokens" --http "$dir/private/$id.pid" \
    "$dir/local" "$dir/logs" cgroups=none
