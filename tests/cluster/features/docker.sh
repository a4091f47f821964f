# shellcheck shell=bash
# Hadoop's Docker runtime against a real daemon. Only for guests.

readonly DOCKER_DIR=$NODE/docker DOCKER_IMAGE=local/job:1
readonly DOCKER_SOCKET=unix://$DOCKER_DIR/socket

own_docker() {
    /usr/bin/docker --config "$DOCKER_DIR/client" --host "$DOCKER_SOCKET" "$@"
}

configure_docker() {
    runtimes+=(docker)
    yarn_config yarn.nodemanager.runtime.linux.docker capabilities=none
    executor_config '[docker]' module.enabled=true docker.binary=/usr/bin/docker \
        docker.host="$DOCKER_SOCKET" docker.trusted.registries=local docker.allowed.networks=host
    allow_yarn_mounts docker
}

start_dockerd() {
    mkdir "$DOCKER_DIR"
    echo '{}' >"$DOCKER_DIR/daemon.json"
    /usr/sbin/dockerd --config-file "$DOCKER_DIR/daemon.json" --host "$DOCKER_SOCKET" \
        --data-root "$DOCKER_DIR/data" --exec-root "$DOCKER_DIR/exec" --pidfile "$DOCKER_DIR/pid" \
        --exec-opt native.cgroupdriver=cgroupfs --storage-driver overlay2 \
        --bridge none --iptables=false --ip-forward=false &>"$NODE/logs/dockerd" &
    wait_for 'the Docker daemon' grep -qs 'API listen on' "$NODE/logs/dockerd"
}

docker_containers() {
    own_docker ps --all --format '{{.Names}} {{.Status}}'
}

check_docker() {
    start_dockerd
    build_image_tree
    tar -C "$IMAGE_TREE" -c . | own_docker import - "$DOCKER_IMAGE" >&2
    check_runtime docker base docker_containers "env:YARN_CONTAINER_RUNTIME_DOCKER_IMAGE=$DOCKER_IMAGE"
}
