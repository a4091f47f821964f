# shellcheck shell=bash disable=SC2034,SC2154
# Compares doctor's verdict on a set-up with what a NodeManager then does on it, and tries each remedy.

readonly YARN_SITE=$HADOOP_CONF/yarn-site.xml HIERARCHY=/sys/fs/cgroup/devices/hadoop-yarn
readonly INSTALLED=$HADOOP_HOME/bin/container-executor

# The driver's tables for the nodes of the gpu feature.
configure_verdicts() {
    local minor
    mount -n -t tmpfs -o mode=755 tables /proc/driver
    for minor in "${YARN_MINORS[@]}"; do
        echo "Device Minor: $minor" | install -D -m 444 /dev/stdin "/proc/driver/nvidia/gpus/0000:$minor:00.0/information"
    done
}

# in_site NAME VALUE
in_site() {
    set_property "$YARN_SITE" "yarn.nodemanager.$1" "$2"
}

nodemanager_has_settled() {
    [[ ! -d /proc/$nodemanager_pid ]] || (($(count_registrations) > registrations))
}

job_has_settled() {
    work_dir "$1" >/dev/null || job_has_ended "$1" || tail -n "+$first_log_line" "$NODEMANAGER_LOG" | grep 'Most of the disks failed' >/dev/null
}

# Sets outcome to "works" if a NodeManager starts, runs a job, and keeps the cards from it.
try_node() {
    local job minor first_log_line
    first_log_line=$(wc -l <"$NODEMANAGER_LOG")
    start_nodemanager
    wait_for 'the NodeManager to start or fail' nodemanager_has_settled
    outcome='the NodeManager does not start'
    if [[ -d /proc/$nodemanager_pid ]]; then
        job=$(submit_job alice)
        wait_for 'the job to start or fail' job_has_settled "$job"
        outcome='the job fails'
        if work_dir "$job" >/dev/null; then
            outcome=works
            for minor in "${YARN_MINORS[@]}"; do
                [[ $(try_open "$job" "$NODE/dev/nvidia$minor") == "$DENIED" ]] || outcome='the job opens a card'
            done
            end_jobs "$job"
        else
            client kill "$job" >/dev/null
        fi
        stop_nodemanager KILL 2>/dev/null
    fi
}

restore_node() {
    umount "$HADOOP_HOME/bin" "${LOCAL_DIRS[@]}" 2>/dev/null || true
    rm -rf "$NODE"/disk* "${HADOOP_HOME:?}"/{bin,etc}
    cp -a "$NODE"/sound/{bin,etc} "$HADOOP_HOME"
    install -d -o yarn -g hadoop "${LOCAL_DIRS[@]}" "${LOG_DIRS[@]}"
    ce_admin setup-cgroups --user yarn &>/dev/null
}

# set_up DESCRIPTION FAULT_ID COMMAND: an empty id is a set-up that is sound.
set_up() {
    local label="verdicts: $1" found
    restore_node
    eval "$3"
    found=$(fault_ids | xargs -n 1 | uniq | xargs)
    try_node
    if [[ -z $2 ]]; then
        expect_equal "$label: no fault, and the node works" '; works' "$found; $outcome"
        return
    fi
    expect_match "$label: $2, and $outcome" "^$2; the " "$found; $outcome"
    follow_remedies
    found=$(fault_ids)
    try_node
    expect_equal "$label: after the remedy, no fault, and the node works" '; works' "$found; $outcome"
}

remount() {
    mount --bind "$1" "$1"
    mount -o "remount,bind,$2" "$1"
}

remove_hierarchy() {
    find "$HIERARCHY" -depth -type d -delete
}

# shellcheck disable=SC2016
check_verdicts() {
    stop_nodemanager KILL 2>/dev/null
    mkdir "$NODE/sound"
    cp -a "$HADOOP_HOME"/{bin,etc} "$NODE/sound"
    local executor=linux-container-executor

    set_up 'disks as file: URIs with variables' '' \
        'in_site local-dirs "file://\${env.NO_SUCH:-$NODE}/disk1/local, $NODE/disk2/local"'
    set_up 'a missing disk that the NodeManager can make' '' 'rmdir "${LOG_DIRS[@]}"; chown yarn "$NODE"/disk?'
    set_up 'another group in yarn-site.xml' '' 'in_site $executor.group other'
    set_up 'all jobs as nobody' '' 'in_site $executor.nonsecure-mode.limit-users true'
    set_up 'mounting allowed, and the controller mounted already' '' 'in_site $executor.cgroups.mount true'
    set_up 'no mount path' '' 'sed -i "/cgroups.mount-path/{N;s/mount-path/unused/}" "$YARN_SITE"'
    set_up 'a hierarchy that the group may write to' '' 'chown root "$HIERARCHY"; chmod 775 "$HIERARCHY"'

    set_up 'the default executor class' executor-class 'sed -i /container-executor.class/d "$YARN_SITE"'
    set_up 'no setuid bit' executor-mode 'chmod 750 "$INSTALLED"'
    set_up 'a Hadoop home on a noexec mount' executor-mount 'remount "$HADOOP_HOME/bin" noexec'
    set_up 'a path with a stray space' executor-missing 'in_site $executor.path "$INSTALLED "'
    set_up "a config of the NodeManager's" config 'chown yarn "$EXECUTOR_CONFIG"'
    set_up 'the gpu module off' module-off 'set_key gpu module.enabled false'
    set_up 'mounting allowed, and no hierarchy' hierarchy-missing 'in_site $executor.cgroups.mount true; remove_hierarchy'
    set_up "a hierarchy of root's" hierarchy-owner 'chown root "$HIERARCHY"'
    set_up 'another hierarchy in yarn-site.xml' hierarchy-differs 'in_site $executor.cgroups.hierarchy /other'
    set_up 'a mount path without controllers' controller-missing 'in_site $executor.cgroups.mount-path "$NODE/home"'
    set_up 'all jobs as the agent' local-user \
        'in_site $executor.nonsecure-mode.limit-users true; in_site $executor.nonsecure-mode.local-user yarn'
    set_up 'a card that the NodeManager does not know' card-open 'in_site resource-plugins.gpu.allowed-gpu-devices 0:0,1:10'
    set_up 'a card that the config does not list' card-lists 'set_key gpu gpu.allowed-device-minor-numbers 0,10'
    set_up "log disks of root's" disk-owner 'chown root "${LOG_DIRS[@]}"'
    set_up 'disks that jobs cannot reach' disk-closed 'chgrp hadoop "$NODE"/disk?; chmod 750 "$NODE"/disk?'
    set_up 'local disks on a noexec mount' disk-noexec 'for disk in "${LOCAL_DIRS[@]}"; do remount "$disk" noexec; done'
}
