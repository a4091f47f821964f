# shellcheck shell=bash
# Hadoop's runc runtime, which writes the command file for --run-runc-container.
# Its stock image plugins read a store on the local file system. Only for guests.

readonly RUNC_STORE=$NODE/runc-store RUNC_RUN_ROOT=/run/yarn-container-executor

configure_runc() {
    runtimes+=(runc)
    publish_runc_image job
    yarn_config yarn.nodemanager.runtime.linux.runc image-toplevel-dir="$RUNC_STORE" \
        image-tag-to-manifest-plugin.local-hash-file="$RUNC_STORE/tags"
    executor_config '[runc]' module.enabled=true runc.binary="$(command -v runc)" \
        runc.run-root="$RUNC_RUN_ROOT"
    allow_yarn_mounts runc
}

# store_blob FILE DIRECTORY [SUFFIX]: moves FILE into the store, and prints its hash.
store_blob() {
    local hash
    hash=$(sha256sum <"$1")
    hash=${hash%% *}
    mkdir -p "$RUNC_STORE/$2"
    mv "$1" "$RUNC_STORE/$2/$hash${3:-}"
    echo "$hash"
}

# describe_blob MEDIA_TYPE FILE DIRECTORY [SUFFIX]: stores FILE, and prints its manifest entry.
describe_blob() {
    local media_type=$1 size hash
    shift
    size=$(stat -c %s "$1")
    hash=$(store_blob "$@")
    printf '{"mediaType": "%s", "size": %d, "digest": "sha256:%s"}' "$media_type" "$size" "$hash"
}

describe_layer() {
    mksquashfs "$1" "$NODE/layer" -quiet -no-progress -noI -noD -noF >&2
    describe_blob application/vnd.docker.image.rootfs.diff.tar.gzip "$NODE/layer" layers .sqsh
}

# publish_runc_image TAG: the top layer replaces the base's marker, which shows their order.
publish_runc_image() {
    local base top config
    build_image_tree
    mkdir "$NODE/top-layer"
    echo top >"$NODE/top-layer/image-marker"
    base=$(describe_layer "$IMAGE_TREE")
    top=$(describe_layer "$NODE/top-layer")
    echo '{"config": {"Env": ["PATH=/bin"]}}' >"$NODE/config"
    config=$(describe_blob application/vnd.docker.container.image.v1+json "$NODE/config" config)
    printf '{"schemaVersion": 2, "config": %s, "layers": [%s, %s]}' "$config" "$base" "$top" \
        >"$NODE/manifest"
    echo "$1:$(store_blob "$NODE/manifest" manifests)" >"$RUNC_STORE/tags"
}

runc_containers() {
    find "$RUNC_RUN_ROOT" -maxdepth 1 -name 'container_*'
    grep container_ /proc/mounts || true
}

check_runc() {
    check_runtime runc top runc_containers env:YARN_CONTAINER_RUNTIME_RUNC_IMAGE=job
}
