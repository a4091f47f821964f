# shellcheck shell=bash
# A Spark job in cluster mode: localization, and containers that start further containers.

configure_spark() {
    install -d -m 1777 "$NODE/staging"
}

# spark_submit USER ARGUMENT...
spark_submit() (
    local user=$1
    shift
    become "$user" env HADOOP_CONF_DIR="$NODE/spark/conf" SPARK_HOME="$NODE/spark" \
        timeout $((PATIENCE * 6)) "$CE_JDK/bin/java" "${JVM_OPTIONS[@]}" \
        -cp "$NODE/spark/conf:$NODE/spark/jars/*" \
        org.apache.spark.deploy.SparkSubmit --master yarn --deploy-mode cluster \
        --conf spark.yarn.jars="local:$NODE/spark/jars/*" \
        --conf spark.yarn.stagingDir="file://$NODE/staging" \
        --conf spark.ui.enabled=false \
        --driver-memory 512m --executor-memory 512m \
        --conf spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1 \
        --conf spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1 "$@"
)

# Spark uploads this directory, so it must not hold the executor's root-only config.
prepare_spark_client() {
    mkdir "$NODE/spark/conf"
    cp "$HADOOP_CONF"/*.xml "$NODE/spark/conf"
}

check_spark() {
    local n=100000 result=$NODE/home/alice/result status=0
    prepare_spark_client
    spark_submit alice --num-executors 2 --class SumOfSquares \
        "$NODE/classes/spark/job.jar" "$n" "$result" &>"$NODE/logs/spark-submit" || status=$?

    expect_equal "spark: a Spark $SPARK_VERSION job succeeds" 0 "$status"
    expect_equal 'spark: it returns the right answer' \
        $((n * (n + 1) * (2 * n + 1) / 6)) "$(sed -n 1p "$result")"
    expect_equal 'spark: its tasks ran as the user who submitted it' alice "$(sed -n 2p "$result")"
    expect_soon_none 'spark: it leaves no process' processes_of_user alice
    expect_soon_none 'spark: it leaves no cgroup' cgroups_of 'container_*'
    expect_soon_none 'spark: it leaves no local directory' local_files_of 'application_[0-9]'
}
