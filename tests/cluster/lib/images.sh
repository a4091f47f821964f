# shellcheck shell=bash
# What the Docker and runc runtimes share: an image built here, and the checks.

readonly IMAGE_TREE=$NODE/image

# Hadoop's launch script needs bash and GNU find; busybox does for everything else.
build_image_tree() {
    [[ -d $IMAGE_TREE ]] && return
    local programs=(/bin/{bash,find}) libraries
    mapfile -t libraries < <(ldd "${programs[@]}" | grep -o '/[^ ]* ' | tr -d ' ' | sort -u)
    mkdir "$IMAGE_TREE"
    cp --parents --dereference /bin/busybox "${programs[@]}" "${libraries[@]}" "$NODE/job" "$IMAGE_TREE"
    chroot "$IMAGE_TREE" /bin/busybox --install -s /bin
    echo base >"$IMAGE_TREE/image-marker"
}

# allow_yarn_mounts SECTION: the directories that the NodeManager mounts into every container.
allow_yarn_mounts() {
    executor_config "$1.allowed.ro-mounts=$(join_with_commas "${LOCAL_DIRS[@]}")" \
        "$1.allowed.rw-mounts=$(join_with_commas "${LOCAL_DIRS[@]}" "${LOG_DIRS[@]}")"
}

# check_runtime RUNTIME EXPECTED_MARKER LEFTOVER_LISTER JOB_SETTING...
# Needs the memory feature.
check_runtime() {
    local runtime=$1 marker=$2 leftover_lister=$3 job container
    shift 3
    local settings=("env:YARN_CONTAINER_RUNTIME_TYPE=$runtime" "$@")

    job=$(start_job alice "${settings[@]}")
    container=$(container_id "$job")
    expect_equal "$runtime: the job runs in its image" "$marker" "$(ask_job "$job" 'cat /image-marker')"
    expect_equal "$runtime: the job has its user's ids" \
        "$(id -u alice) $(id -G alice)" "$(ask_job "$job" 'id -u; id -G' | xargs)"
    expect_equal "$runtime: the job can read its tokens" opened "$(try_open "$job" container_tokens)"
    expect_match "$runtime: the job is in YARN's cgroup hierarchy" "/hadoop-yarn/$container/" \
        "$(cat "/proc/$(pgrep --oldest --uid alice)/cgroup")"
    tell_job "$job" 'exit 42'
    expect_equal "$runtime: YARN gets the job's exit status" 42 "$(exit_status "$job")"
    expect_nothing_left "$runtime: a finished job" alice "$job" "$container"

    job=$(start_job bob "${settings[@]}")
    container=$(container_id "$job")
    client kill "$job" >/dev/null
    expect_nothing_left "$runtime: a killed job" bob "$job" "$container"

    job=$(start_job alice "${settings[@]}")
    container=$(container_id "$job")
    expect_equal "$runtime: inspect shows the NodeManager's limit" $((128 << 20)) "$(granted_bytes "$container")"
    tell_job "$job" 'exec dd if=/dev/zero of=/dev/null bs=200M count=1'
    expect_equal "$runtime: a job that overruns that limit is killed" 137 "$(exit_status "$job")"
    expect_match "$runtime: its stderr log says why" 'out of memory: .* its own limit \(limit 128 MiB' \
        "$(cat "$(log_dir "$job")/stderr")"
    expect_match "$runtime: its usage is logged" 'memory: granted 128 MiB' \
        "$(cat "$(log_dir "$job")/container-usage.log")"
    expect_nothing_left "$runtime: it" alice "$job" "$container"
    expect_soon_none "$runtime: the runtime holds nothing of any job" "$leftover_lister"
}
