# shellcheck shell=bash
# What the demo and the test command share.

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo --preserve-env env PATH="$PATH:/usr/sbin:/sbin" "$@"
    fi
}

# install_packages NAME...: Debian packages. No service that comes with one is started.
install_packages() {
    local name missing=() policy=/usr/sbin/policy-rc.d status=0
    for name; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "# installing ${missing[*]}"
    as_root apt-get -qq update
    if [[ -e $policy ]]; then
        policy=
    else
        printf '#!/bin/sh\nexit 101\n' | as_root install /dev/stdin "$policy"
    fi
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null || status=$?
    [[ -z $policy ]] || as_root rm "$policy"
    return "$status"
}

# install_cargo_tool NAME VERSION: builds it below target/, unless that version is on the PATH.
install_cargo_tool() {
    PATH=$PWD/target/tools/bin:$PATH
    [[ $("$1" --version 2>/dev/null) == "$1 $2" ]] ||
        CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked --debug --root target/tools "$1@$2"
}
