# shellcheck shell=bash
# A MapReduce job. The NodeManager itself reads what its containers write: map output for
# the shuffle, and logs for their aggregation.

readonly AGGREGATED_LOGS=$NODE/aggregated-logs

configure_log_aggregation() {
    install -d -m 1777 -o yarn -g hadoop "$AGGREGATED_LOGS"
    yarn_config yarn log-aggregation-enable=true nodemanager.remote-app-log-dir="$AGGREGATED_LOGS"
}

report_on_aggregated_logs() {
    find "$AGGREGATED_LOGS" -type f -exec "$NODE/release/ce-admin" report "$@" {} +
}

configure_mapreduce() {
    local jvm='-Xmx200m -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true'
    install -d -m 1777 "$NODE/staging"
    configure_log_aggregation
    yarn_config yarn.nodemanager aux-services=mapreduce_shuffle \
        aux-services.mapreduce_shuffle.class=org.apache.hadoop.mapred.ShuffleHandler
    print_properties mapreduce.framework.name=yarn mapreduce.client.completion.pollinterval=200 \
        mapreduce.application.classpath="$HADOOP_CONF,$HADOOP_HOME/jars/*" \
        mapreduce.{map,reduce}.{memory.mb=512,maxattempts=1,java.opts="$jvm"} \
        yarn.app.mapreduce.am.{resource.mb=512,staging-dir="$NODE/staging"} \
        yarn.app.mapreduce.am.command-opts="$jvm --add-opens=java.base/java.lang=ALL-UNNAMED" |
        write_hadoop_xml mapred-site.xml
}

word_count() (
    become alice timeout $((PATIENCE * 3)) "$CE_JDK/bin/java" "${JVM_OPTIONS[@]}" \
        -cp "$HADOOP_CONF:$NODE/classes/yarn-mapreduce:$HADOOP_HOME/jars/*" WordCount "$@"
)

local_logs() {
    find "${LOG_DIRS[@]}" -mindepth 1 -prune
}

check_mapreduce() {
    local home=$NODE/home/alice status=0
    mkdir "$home/input"
    echo 'to be or' >"$home/input/first"
    echo 'not to be' >"$home/input/second"
    word_count "$home/input" "$home/output" &>"$NODE/logs/word-count" || status=$?

    expect_equal 'mapreduce: a job with two maps and a reduce succeeds' 0 "$status"
    expect_equal 'mapreduce: the shuffle has brought both maps together' 'be 2 not 1 or 1 to 2' \
        "$(xargs <"$home/output/part-r-00000")"
    expect_equal 'mapreduce: its tasks ran as the user who submitted it' alice \
        "$(stat -c %U "$home/output/part-r-00000")"
    expect_soon_none 'mapreduce: it leaves no process' processes_of_user alice
    expect_soon_none 'mapreduce: it leaves no cgroup' cgroups_of 'container_*'
    expect_soon_none 'mapreduce: it leaves no local directory' local_files_of 'application_[0-9]'
    expect_soon_none 'mapreduce: its logs leave the node' local_logs
    expect_equal "mapreduce: the aggregated logs have each task's last words" 3 \
        "$(grep -rhao "Task 'attempt_[0-9_mr]*' done" "$AGGREGATED_LOGS" | sort -u | wc -l)"
    expect_equal 'mapreduce: ce-admin report finds its four containers there' 4 \
        "$(report_on_aggregated_logs --json | jq '.groups[-1].containers')"
}
