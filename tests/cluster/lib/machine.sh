# shellcheck shell=bash disable=SC2154
# Turns the scenario's namespaces into a bare machine: accounts, cgroups and software.

readonly NODE=/run/cluster

# prepare_machine PLACE HADOOP_VERSION
prepare_machine() {
    stage_software "$2"
    mount -n -t tmpfs tmp /tmp
    create_accounts
    hostname localhost
    ip link set lo up
    [[ $1 != host-* ]] || mount_own_cgroup "${1#host-}"
    cd "$NODE" || exit
}

# The checkout may be closed to other users, or lie under /run or /tmp. So all
# that is needed from it goes into a new tmpfs first, which then replaces /run.
stage_software() {
    local stage=$cache/stage
    local node=$stage${NODE#/run}
    mkdir -p "$stage"
    mount -n -t tmpfs -o mode=755 run "$stage"
    mkdir -p "$node"/{release,logs,dev,hadoop/etc/hadoop}
    cp "$CE_BIN_DIR"/{container-executor,ce-admin} "$node/release"
    cp -r "$cache/classes" "$node"
    install -m 755 "$suite/job" "$node"
    install -m 644 "$suite/log4j.properties" "$node/hadoop/etc/hadoop"
    bind_read_only "$cache/hadoop-$1" "$node/hadoop/jars"
    if [[ $1 == "$NEWEST_HADOOP" && -z ${CE_GUEST:-} ]]; then
        install -d -m 1777 "$cache/class-lists" "$node/class-lists"
        mount -n --bind "$cache/class-lists" "$node/class-lists"
    fi
    if [[ -d $cache/spark-$SPARK_VERSION ]]; then
        bind_read_only "$cache/spark-$SPARK_VERSION" "$node/spark/jars"
    fi
    # The guest's kernel modules are in the checkout too.
    if [[ -n ${CE_GUEST:-} ]]; then
        modprobe --all loop squashfs sch_htb cls_cgroup
    fi
    if [[ ${CE_GUEST:-} == systemd-* ]]; then
        modprobe virtio-gpu
        cp "$checkout"/target/packages/*_amd64.deb "$node/release"
        cp -r "$checkout/docs" "$node"
        mkdir "$NODE"
        mount -n --rbind "$node" "$NODE"
    else
        mount -n --move "$stage" /run
    fi
}

bind_read_only() {
    mkdir -p "$2"
    mount -n --bind -o ro "$1" "$2"
}

create_accounts() {
    cat >"$NODE/passwd" <<END
root:x:0:0::/root:/bin/bash
yarn:x:900:900::$NODE/home/yarn:/bin/bash
alice:x:2001:2001::$NODE/home/alice:/bin/bash
bob:x:2002:2002::$NODE/home/bob:/bin/bash
nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin
END
    cat >"$NODE/group" <<END
root:x:0:
hadoop:x:900:
alice:x:2001:
bob:x:2002:
analysts:x:3000:alice,bob
nogroup:x:65534:
END
    mount -n --bind "$NODE/passwd" /etc/passwd
    mount -n --bind "$NODE/group" /etc/group
    local user
    for user in yarn alice bob; do
        install -d -o "$user" -g "$(id -g "$user")" "$NODE/home/$user"
    done
}

# mount_own_cgroup v1|v2: in our cgroup namespace, the root of the mount is the
# cgroup made for the scenario.
mount_own_cgroup() {
    umount -n --lazy /sys/fs/cgroup
    if [[ $1 == v1 ]]; then
        mount -n -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
        mkdir /sys/fs/cgroup/devices
        mount -n -t cgroup -o devices cgroup /sys/fs/cgroup/devices
    else
        mount -n -t cgroup2 cgroup2 /sys/fs/cgroup
        # A cgroup that holds processes cannot hand controllers down.
        mkdir /sys/fs/cgroup/daemons
        echo 0 >/sys/fs/cgroup/daemons/cgroup.procs
    fi
}

# become USER COMMAND...: replaces the current (sub)shell.
become() {
    local user=$1
    shift
    exec setpriv --reuid "$user" --regid "$(id -g "$user")" --init-groups --reset-env "$@"
}
