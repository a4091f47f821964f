# shellcheck shell=bash
# Fetches Debian's stock kernel without installing it.

# cache_kernel CACHE: leaves vmlinux and lib/modules/RELEASE in CACHE/kernel.
cache_kernel() (
    mkdir -p "$1"
    cd "$1" || exit
    exec 9>lock
    flock 9
    [[ -d kernel ]] && exit

    package=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2; exit }')
    [[ -n $package ]] || die 'apt does not know linux-image-amd64: run apt-get update'
    rm -rf partial
    mkdir partial
    cd partial || exit
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package" >&2 ||
        die "cannot download $package"
    dpkg-deb --extract ./*.deb .
    [[ -d lib ]] || ln -s usr/lib lib
    release=${package#linux-image-}
    depmod --basedir . "$release"
    decompress_kernel "boot/vmlinuz-$release" >vmlinux
    rm -r ./*.deb boot
    cd ..
    mv partial kernel
)

# Saves seconds at every boot. The header fields are those of the x86 boot protocol.
decompress_kernel() {
    local image=$1 setup_sectors payload_offset payload_length
    setup_sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$image")
    read -r payload_offset payload_length < <(od -An -tu4 -j $((0x248)) -N8 "$image")
    # The last four bytes of the payload are its uncompressed size.
    dd if="$image" bs=1M iflag=skip_bytes,count_bytes status=none \
        skip=$(((setup_sectors + 1) * 512 + payload_offset)) count=$((payload_length - 4)) |
        xz --decompress
}
