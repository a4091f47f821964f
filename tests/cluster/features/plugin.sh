# shellcheck shell=bash
# The pluggable device framework, which calls --module-devices.

# Linux keeps this major for local use, so no driver has it.
readonly ACCELERATOR_MAJOR=60

configure_plugin() {
    local minor
    add_devices accelerator "$ACCELERATOR_MAJOR"
    for minor in "${YARN_MINORS[@]}"; do
        echo "$NODE/dev/accelerator$minor $ACCELERATOR_MAJOR $minor"
    done >"$HADOOP_CONF/accelerators.txt"
    resource_types+=(example.com/accelerator)
    yarn_config yarn.nodemanager.pluggable-device-framework enabled=true \
        device-classes=AcceleratorPlugin
}

granted_accelerators() {
    module_argument "$1" --module-devices --allowed_devices | tr , '\n' | cut -d: -f2
}

check_plugin() {
    check_two_tenants plugin example.com/accelerator accelerator granted_accelerators
}
