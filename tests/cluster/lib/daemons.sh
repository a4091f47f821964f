# shellcheck shell=bash disable=SC2154
# Starts and stops the ResourceManager, the NodeManager and the client.

readonly NODEMANAGER_LOG=$NODE/logs/nodemanager
readonly NODEMANAGER_CLASS=org.apache.hadoop.yarn.server.nodemanager.NodeManager

# Prints the options for the classes of a daemon, one on each line. See make_class_archive.
class_options() {
    local jars=("$HADOOP_HOME"/jars/*.jar) IFS=:
    if [[ -e $HADOOP_HOME/jars/classes.jsa ]]; then
        printf '%s\n' -XX:SharedArchiveFile="$HADOOP_HOME/jars/classes.jsa" -XX:ArchiveRelocationMode=0
    elif [[ -d $NODE/class-lists ]]; then
        echo "-XX:DumpLoadedClassList=$NODE/class-lists/%p-%t"
    fi
    printf '%s\n' -cp "${jars[*]}:$HADOOP_CONF:$NODE/classes/yarn"
}

# become_jvm CLASS: replaces the current subshell with an unprivileged Hadoop program.
become_jvm() {
    local options
    mapfile -t options < <(class_options)
    become yarn env HADOOP_HOME="$HADOOP_HOME" JAVA_HOME="$java_home" "$java_home/bin/java" "${JVM_OPTIONS[@]}" \
        "${options[@]}" "$1"
}

start_cluster() {
    become_jvm org.apache.hadoop.yarn.server.resourcemanager.ResourceManager \
        &>"$NODE/logs/resourcemanager" &
    resourcemanager_pid=$!
    start_nodemanager
    start_client
    wait_for_nodemanager
}

start_nodemanager() {
    registrations=$(count_registrations)
    if [[ $place == systemd-* ]]; then
        start_nodemanager_unit
    else
        become_jvm "$NODEMANAGER_CLASS" &>>"$NODEMANAGER_LOG" &
        nodemanager_pid=$!
    fi
}

wait_for_nodemanager() {
    # Three JVMs start at once, which is by far the slowest step.
    PATIENCE=$((PATIENCE * 4)) wait_for 'the NodeManager to register' nodemanager_has_registered
}

count_registrations() {
    touch "$NODEMANAGER_LOG"
    grep -c 'Registered with ResourceManager' "$NODEMANAGER_LOG" || true
}

nodemanager_has_registered() {
    [[ -d /proc/$resourcemanager_pid ]] || die 'the ResourceManager has ended'
    [[ -d /proc/$nodemanager_pid ]] || die 'the NodeManager has ended'
    (($(count_registrations) > registrations))
}

# stop_nodemanager SIGNAL
stop_nodemanager() {
    kill -s "$1" "$nodemanager_pid"
    wait "$nodemanager_pid" || true
}

# One client serves the whole scenario, as a JVM is slow to start.
start_client() {
    mkfifo "$NODE"/client-{requests,replies}
    become_jvm Client <"$NODE/client-requests" >"$NODE/client-replies" 2>"$NODE/logs/client" &
    exec {client_requests}>"$NODE/client-requests" {client_replies}<"$NODE/client-replies"
}

# client REQUEST...: see java/Client.java.
client() {
    local IFS=$'\t' reply
    echo "$*" >&"$client_requests"
    read -r -t "$PATIENCE" -u "$client_replies" reply || die "the client did not answer: $*"
    echo "$reply"
}

print_logs() {
    local logs=("$NODE"/logs/* "$HADOOP_CONF"/{yarn-site.xml,container-executor.cfg}
        "$NODE"/disk*/logs/*/*/{std*,prelaunch.err,container-usage.log})
    tail -v -n +1 "${logs[@]}" >&2 2>/dev/null </dev/null || true
}
