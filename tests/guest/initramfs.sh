# shellcheck shell=bash
# Packs what the guest needs to reach this machine's files, and the command to run.

# write_initramfs SCRATCH KERNEL_DIR CHECKOUT CGROUP_MODE COMMAND...: makes SCRATCH/initramfs.
write_initramfs() {
    local scratch=$1 kernel=$2 checkout=$3 cgroup_mode=$4
    shift 4
    local tree=$scratch/tree scripts=${BASH_SOURCE[0]%/*}
    local modules=("$kernel"/lib/modules/*)

    mkdir -p "$tree"/{bin,guest,modules}
    cp "$(command -v busybox)" "$tree/bin/busybox"
    cp "$scripts/mount-root" "$tree/init"
    cp "$scripts"/{init,run-command} "$tree/guest"
    copy_boot_modules "$kernel" "${modules[0]##*/}" "$tree/modules"
    ln -s "${modules[0]}" "$tree/guest/modules"
    ln -s "$checkout" "$tree/guest/checkout"
    echo "$cgroup_mode" >"$tree/guest/cgroup-mode"
    print_command_script "$cgroup_mode" "$@" >"$tree/guest/command"
    (cd "$tree" && find . | cpio --quiet -o -H newc -R 0:0) >"$scratch/initramfs"
}

# The copies are numbered, so that loading them by name satisfies their dependencies.
copy_boot_modules() {
    local kernel=$1 release=$2 destination=$3 number=10 path
    modprobe --dirname "$kernel" --set-version "$release" --config /dev/null --show-depends \
        --all virtio_pci virtio_console 9pnet_virtio 9p overlay |
        sed -n 's/^insmod \(.*[^ ]\) *$/\1/p' | awk '!seen[$0]++' |
        while IFS= read -r path; do
            cp "$path" "$destination/$((number++))-${path##*/}"
        done
}

print_command_script() {
    local cgroup_mode=$1 name
    shift
    for name in $(compgen -e); do
        case $name in
        CI | RUST_BACKTRACE | CE_*) printf 'export %s=%q\n' "$name" "${!name}" ;;
        esac
    done
    printf 'export CE_GUEST=%s\n' "$cgroup_mode"
    printf 'cd %q || exit 125\n' "$(pwd -P)"
    printf 'exec --'
    printf ' %q' "$@"
    echo
}
