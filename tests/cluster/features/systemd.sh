# shellcheck shell=bash disable=SC2154
# Running jobs beside systemd, with the NodeManager as an ordinary unit and two cards of the kernel's DRM driver.

configure_systemd() {
    # As udev's rules would.
    chmod 666 /dev/dri/*
    resource_types+=(yarn.io/gpu)
    yarn_config yarn.nodemanager resource.{memory,cpu}.enabled=true pmem-check-enabled=false
    configure_recovery
}

# open_cards JOB: the DRM nodes that it can open.
open_cards() {
    # shellcheck disable=SC2016
    ask_job "$1" 'for node in /dev/dri/*; do true 2>&- <"$node" && echo "${node##*/}"; done' | xargs
}

hierarchies() {
    find /sys/fs/cgroup -maxdepth 2 -name hadoop-yarn | sort | xargs
}

# confinement_of JOB
confinement_of() {
    open_cards "$1"
    ask_job "$1" 'grep container_ /proc/self/cgroup'
}

check_neighbours() {
    local job=$1 before trees trigger
    before=$(confinement_of "$job") trees=$(hierarchies)
    for trigger in 'systemd-run --property=PrivateDevices=yes --slice=hadoop.slice sleep 1000' \
        'systemd-run --property=Delegate=yes --slice=hadoop.slice sleep 1000' \
        'systemd-run --property=Delegate=yes --property=Type=oneshot true' 'systemctl daemon-reload' \
        "dpkg --install $(echo "$NODE"/release/*.deb)"; do
        $trigger >&2
        expect_equal "systemd: a job keeps its cgroups and its card after $trigger" "$before" "$(confinement_of "$job")"
    done
    expect_equal 'systemd: the hierarchy is still there in every controller' "$trees" "$(hierarchies)"
}

# protection_error: prints nothing if the hierarchy has the sum of its containers' protections.
protection_error() {
    local hierarchy=/sys/fs/cgroup/hadoop-yarn sum
    sum=$(cat "$hierarchy"/container_*/memory.low </dev/null | awk '{ sum += $1 } END { printf "%d", sum }')
    [[ $(<"$hierarchy/memory.low") == "$sum" ]] || echo "$(<"$hierarchy/memory.low") is not $sum"
}

check_restart_of_the_unit() {
    local survivor=$1 quitter=$2 before
    before=$(confinement_of "$survivor")
    systemctl stop "$NODEMANAGER_UNIT"
    tell_job "$quitter" 'exit 43'
    wait_for "$quitter to exit" user_has_no_process bob
    start_nodemanager
    wait_for_nodemanager
    expect_equal 'systemd: YARN gets the status of a job that ended while the unit was stopped' 43 "$(exit_status "$quitter")"
    expect_equal 'systemd: the other job has outlived the unit' "$before" "$(confinement_of "$survivor")"
}

# Each verdict is compared with what the executor does in a unit that has the option.
check_unit_options() {
    local drop_in=/etc/systemd/system/$NODEMANAGER_UNIT.service.d option broken=()
    local options=(NoNewPrivileges=yes PrivateDevices=yes ProtectKernelTunables=yes SystemCallArchitectures=native
        RestrictSUIDSGID=yes CapabilityBoundingSet=CAP_KILL ProtectControlGroups=yes ProtectHome=yes PrivateTmp=yes)
    local container=container_1_0001_01_000001 cgroup=/sys/fs/cgroup/hadoop-yarn
    [[ -d $cgroup ]] || cgroup=/sys/fs/cgroup/devices/hadoop-yarn
    mkdir -p "$drop_in" "$cgroup/$container"
    for option in "${options[@]}"; do
        systemd-run --quiet --property=Type=oneshot --collect --property=User=yarn --property="$option" \
            container-executor --module-gpu --container_id "$container" --excluded_gpus 128 >&2 ||
            broken+=("${option%=*}")
    done
    rmdir "$cgroup/$container"
    printf '%s\n' '[Service]' "${options[@]}" >"$drop_in/hardening.conf"
    systemctl daemon-reload
    systemctl disable yarn-cgroups >&2
    expect_equal 'systemd: doctor names the options under which the executor fails, and the disabled unit' \
        "$(printf '%s\n' "${broken[@]}" yarn-cgroups.service | sort | xargs)" \
        "$({ ce_admin doctor || true; } | sed -nE 's/^FAULT: (.* has )?([^ ,]*).*/\2/p' | sort | xargs)"
    follow_remedies
    expect_equal 'systemd: its remedies leave no fault' '' "$(fault_ids)"
}

check_systemd() {
    local first second container
    first=$(submit_job alice resource:yarn.io/gpu=1)
    second=$(submit_job bob resource:yarn.io/gpu=1)
    wait_for_job "$first"
    wait_for_job "$second"
    container=$(container_id "$first")
    expect_equal 'systemd: two jobs each open both nodes of their own card, and none of the other' \
        'card0 renderD128 card1 renderD129' "$({ open_cards "$first" && open_cards "$second"; } | sort | xargs)"
    expect_equal 'systemd: doctor finds no fault in the running node' '' "$(fault_ids)"
    if [[ $place == systemd-v2 ]]; then
        expect_soon_none "systemd: the hierarchy's memory.low is the sum of the grants" protection_error
    fi
    check_neighbours "$first"
    check_restart_of_the_unit "$first" "$second"
    tell_job "$first" 'exit 42'
    expect_equal 'systemd: YARN gets its status when it ends' 42 "$(exit_status "$first")"
    expect_nothing_left 'systemd: it' alice "$first" "$container"
    if [[ $place == systemd-v2 ]]; then
        expect_equal 'systemd: with no job, no memory is protected' 0 "$(</sys/fs/cgroup/hadoop-yarn/memory.low)"
    fi
    check_unit_options
}
