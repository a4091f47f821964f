# shellcheck shell=bash disable=SC2034,SC2154
# Sets a node up by running the commands of the manual's page, with the NodeManager as an ordinary unit.

readonly FIRST_JOB_PAGE=$NODE/docs/first-gpu-job.md NODEMANAGER_UNIT=hadoop-yarn-nodemanager

# page_blocks HEADING LANGUAGE: the code blocks in that section.
page_blocks() {
    awk -v heading="## $1" -v fence="\`\`\`$2" '
        /^## / { in_section = $0 == heading }
        /^```$/ { in_block = 0 }
        in_block
        in_section && $0 == fence { in_block = 1 }' "$FIRST_JOB_PAGE"
}

# follow_page HEADING: we are root already.
follow_page() {
    (cd "$NODE/release" && bash -o pipefail -ec "sudo() { \"\$@\"; }; $(page_blocks "$1" sh)")
}

install_node_by_the_manual() {
    local name heading
    # They name groups of the host's, which the scenario does not have.
    : >/var/lib/dpkg/statoverride
    # What the page says is there already.
    mkdir -p /etc/hadoop
    ln -s "$HADOOP_CONF" /etc/hadoop/conf
    rm "$EXECUTOR_CONFIG"
    for name in container-executor.class linux-container-executor.{path,nonsecure-mode.limit-users}; do
        unset "yarn_site[yarn.nodemanager.$name]"
    done
    cat >"/etc/systemd/system/$NODEMANAGER_UNIT.service" <<END
[Service]
User=yarn
Group=hadoop
Slice=hadoop.slice
Environment=HADOOP_HOME=$HADOOP_HOME JAVA_HOME=$java_home
ExecStart=$java_home/bin/java ${JVM_OPTIONS[*]} $(class_options | xargs) $NODEMANAGER_CLASS
StandardOutput=append:$NODEMANAGER_LOG
END
    systemctl daemon-reload

    page_blocks 'Install the package' xml >"$NODE/logs/manual"
    for heading in 'Install the package' 'Name the GPUs' 'Make the cgroups'; do
        follow_page "$heading" >>"$NODE/logs/manual"
    done
    write_hadoop_config <"$NODE/logs/manual"
}

start_nodemanager_unit() {
    follow_page 'Check the node and start it' >>"$NODE/logs/doctor"
    nodemanager_pid=$(systemctl show --property MainPID --value "$NODEMANAGER_UNIT")
}
