#!/bin/sh
# A whole node agent: runs COMMAND as USER with 256 MiB, 64 processes and no access to GPU 1.
# Run it as a member of the executor's group, with a DIR that the agent owns.
#
#   agent.sh EXECUTOR DIR USER COMMAND
set -eu
executor=$1 dir=$2 user=$3 command=$4
app=application_0_$$ id=container_0_$$_01_000001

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

status=0
"$executor" "$user" "$user" 1 "$app" "$id" "$dir/local/usercache/$user/appcache/$app/$id" \
    "$dir/private/$id.sh" "$dir/private/$id.tokens" --http "$dir/private/$id.pid" \
    "$dir/local" "$dir/logs" cgroups=none || status=$?

"$executor" "$user" "$user" 3 "$dir/local/usercache/$user/appcache/$app" >/dev/null
rm "$dir/private/$id".*
echo "$cgroups" | xargs rmdir
exit "$status"
