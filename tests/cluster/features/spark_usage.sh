# shellcheck shell=bash
# What ce-admin report makes of a Spark job's aggregated logs, beside what /proc showed while it ran. Only for guests.

configure_spark_usage() {
    configure_spark
    configure_memory
    configure_log_aggregation
    yarn_config yarn am.liveness-monitor.expiry-interval-ms=1200000
}

# Prints the pid, anonymous memory in KiB and processor ticks of each process in a container, twice a second.
# The localizers run as the same user, but in no container.
watch_containers() {
    local pid
    while sleep 0.5; do
        for pid in $(pgrep --uid alice --full 'Dspark.yarn.app.container.log.dir'); do
            awk -v pid="$pid" '/^RssAnon/ { memory = $2 } FILENAME ~ /stat$/ { print pid, memory, $14 + $15 }' \
                "/proc/$pid"/{status,stat} 2>/dev/null || true
        done
    done
}

# expect_near DESCRIPTION KNOWN REPORTED
expect_near() {
    expect_equal "$1 ($3 beside $2)" true "$(jq -n "$3 / $2 | . > 0.9 and . < 1.1")"
}

check_spark_usage() {
    local watcher status=0 bytes seconds report
    prepare_spark_client
    watch_containers >"$NODE/samples" &
    watcher=$!
    spark_submit alice --num-executors 1 --conf spark.yarn.am.waitTime=900s --conf spark.network.timeout=600s \
        --class SumOfSquares "$NODE/classes/spark/job.jar" 1000 "$NODE/home/alice/result" \
        &>"$NODE/logs/spark-submit" || status=$?
    expect_equal 'usage: the Spark job succeeds' 0 "$status"
    PATIENCE=$((PATIENCE * 3)) expect_soon_none 'usage: its logs leave the node' local_logs
    kill "$watcher"

    read -r bytes seconds < <(awk '{ ticks[$1] = $3; if ($2 > most) most = $2 }
        END { for (pid in ticks) all += ticks[pid]; printf "%.0f %f\n", most * 1024, all / 100 }' "$NODE/samples")
    report_on_aggregated_logs >&2
    report=$(report_on_aggregated_logs --json | jq '.groups[0]')
    expect_equal 'usage: report finds the driver and the executor, each granted 896 MiB' "2 $((896 << 20))" \
        "$(jq -r '"\(.containers) \(.memory_granted_bytes)"' <<<"$report")"
    expect_near 'usage: the highest memory is within 10%' "$bytes" "$(jq .memory_highest_bytes <<<"$report")"
    expect_near 'usage: the processor time is within 10%' "$seconds" "$(jq .cpu_seconds <<<"$report")"
}
