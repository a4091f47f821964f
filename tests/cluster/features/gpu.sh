# shellcheck shell=bash
# Hadoop's GPU plugin, which calls --module-gpu.

configure_gpu() {
    local index cards=()
    for index in "${!YARN_MINORS[@]}"; do
        cards+=("$index:${YARN_MINORS[index]}")
    done
    add_devices nvidia 195
    executor_config '[gpu]' module.enabled=true
    resource_types+=(yarn.io/gpu)
    yarn_config yarn.nodemanager resource-plugins=yarn.io/gpu \
        resource-plugins.gpu.allowed-gpu-devices="$(join_with_commas "${cards[@]}")"
}

granted_gpus() {
    printf '%s\n' "${YARN_MINORS[@]}" |
        grep -vxFf <(module_argument "$1" --module-gpu --excluded_gpus | tr , '\n')
}

check_gpu() {
    check_two_tenants gpu yarn.io/gpu nvidia granted_gpus
}
