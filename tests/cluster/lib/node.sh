# shellcheck shell=bash
# Configures and installs the node the way an administrator would.

readonly HADOOP_HOME=$NODE/hadoop
readonly HADOOP_CONF=$HADOOP_HOME/etc/hadoop
readonly EXECUTOR_CONFIG=$HADOOP_CONF/container-executor.cfg
readonly LOCAL_DIRS=("$NODE"/disk{1,2}/local) LOG_DIRS=("$NODE"/disk{1,2}/logs)

declare -A yarn_site
resource_types=()
runtimes=(default)

join_with_commas() {
    local IFS=,
    echo "$*"
}

ce_admin() {
    "$NODE/release/ce-admin" --config "$EXECUTOR_CONFIG" "$@"
}

# executor_config LINE...
executor_config() {
    printf '%s\n' "$@" >>"$EXECUTOR_CONFIG"
}

# executor_top_level_config LINE: for a key that belongs before the first section.
executor_top_level_config() {
    sed -i "1i $1" "$EXECUTOR_CONFIG"
}

# yarn_config PREFIX NAME=VALUE...: sets the properties PREFIX.NAME.
yarn_config() {
    local prefix=$1 setting
    shift
    for setting; do
        yarn_site[$prefix.${setting%%=*}]=${setting#*=}
    done
}

# print_properties NAME=VALUE...
print_properties() {
    local setting
    for setting; do
        echo "<property><name>${setting%%=*}</name><value>${setting#*=}</value></property>"
    done
}

# write_hadoop_xml FILE: wraps the properties on stdin.
write_hadoop_xml() {
    printf '<configuration>\n%s\n</configuration>\n' "$(cat)" >"$HADOOP_CONF/$1"
}

configure_node() {
    executor_config yarn.nodemanager.linux-container-executor.group=hadoop min.user.id=1000 \
        '[cgroups]' root=/sys/fs/cgroup yarn-hierarchy=hadoop-yarn \
        '[resources]' resources.stray-grace-seconds=4

    yarn_config yarn.resourcemanager hostname=127.0.0.1 am.max-attempts=1 \
        nodemanagers.heartbeat-interval-ms=500 connect.retry-interval.ms=1000
    yarn_config yarn.scheduler minimum-allocation-mb=128
    yarn_config yarn.nodemanager hostname=127.0.0.1 address=127.0.0.1:8041 \
        local-dirs="$(join_with_commas "${LOCAL_DIRS[@]}")" \
        log-dirs="$(join_with_commas "${LOG_DIRS[@]}")" \
        resource.memory-mb=4096 resource.cpu-vcores=8 vmem-check-enabled=false \
        container-executor.class=org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor
    yarn_config yarn.nodemanager.linux-container-executor group=hadoop \
        path="$HADOOP_HOME/bin/container-executor" nonsecure-mode.limit-users=false
}

install_node() {
    chmod 400 "$EXECUTOR_CONFIG"
    "$NODE/release/ce-admin" install --hadoop-home "$HADOOP_HOME" --group hadoop >&2
    # The cgroup properties are exactly those that ce-admin advises.
    ce_admin setup-cgroups --user yarn | write_hadoop_config
}

# Adds the properties in the text on stdin to those that the features have set.
write_hadoop_config() {
    local name
    install -d -o yarn -g hadoop "${LOCAL_DIRS[@]}" "${LOG_DIRS[@]}"
    yarn_config yarn.nodemanager.runtime.linux allowed-runtimes="$(join_with_commas "${runtimes[@]}")"
    {
        for name in "${!yarn_site[@]}"; do
            print_properties "$name=${yarn_site[$name]}"
        done
        awk '/<property>/, /<\/property>/'
    } | write_hadoop_xml yarn-site.xml

print_properties yarn.resource-types="$(join_with_commas "${resource_types[@]}")" |
        write_hadoop_xml resource-types.xml
    print_properties fs.defaultFS=file:/// | write_hadoop_xml core-site.xml
    print_properties yarn.scheduler.capacity.{root.queues=default,root.default.capacity=100} \
        yarn.scheduler.capacity.maximum-am-resource-percent=1 \
        yarn.scheduler.capacity.resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator |
        write_hadoop_xml capacity-scheduler.xml
}
