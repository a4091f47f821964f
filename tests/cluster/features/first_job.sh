# shellcheck shell=bash disable=SC2154
# The last step of the manual's page. Hadoop's scripts and NVIDIA's tool are not here, so two lines stand in for each.

configure_first_job() {
    printf '#!/bin/sh\nexec %s -cp "%s" "$@"\n' "$java_home/bin/java ${JVM_OPTIONS[*]}" \
        "$HADOOP_CONF:$HADOOP_HOME/jars/*" | install /dev/stdin /usr/bin/yarn
    # shellcheck disable=SC2016
    printf '#!/bin/bash\nfor node in /dev/dri/render*; do true 2>&- <$node && echo "GPU $node"; done; true\n' |
        install /dev/stdin /usr/bin/nvidia-smi
    mkdir -p "$HADOOP_HOME/share/hadoop"
    ln -s "$HADOOP_HOME/jars" "$HADOOP_HOME/share/hadoop/yarn"
    yarn_config yarn application.classpath="$HADOOP_CONF,$HADOOP_HOME/jars/*"
    yarn_config yarn.nodemanager admin-env="JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
}

check_first_job() {
    local status=0
    (become alice env HADOOP_HOME="$HADOOP_HOME" timeout $((PATIENCE * 3)) bash -c "$(page_blocks 'Run a job' sh)") \
        &>"$NODE/logs/first-job" || status=$?
    expect_equal "manual: the page's job succeeds" 0 "$status"
    expect_equal 'manual: it sees one card' 1 "$(cat "$NODE"/disk*/logs/*/*/stdout | grep -c '^GPU')"
}
