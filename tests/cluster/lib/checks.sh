# shellcheck shell=bash
# Assertions. Each prints one "ok" or "FAIL" line, and the scenario carries on.

# How long to wait for something that should happen. Emulation is many times slower.
PATIENCE=60
[[ -z ${CE_GUEST:-} ]] || PATIENCE=180

pass() {
    echo "ok   $1"
}

# fail DESCRIPTION EXPLANATION
fail() {
    echo "FAIL $1"
    echo "       ${2//$'\n'/$'\n'       }"
}

# expect_equal DESCRIPTION EXPECTED ACTUAL
expect_equal() {
    if [[ $3 == "$2" ]]; then
        pass "$1"
    else
        fail "$1" "expected: $2"$'\n'"found:    $3"
    fi
}

# expect_match DESCRIPTION REGEX ACTUAL
expect_match() {
    if [[ $3 =~ $2 ]]; then
        pass "$1"
    else
        fail "$1" "expected to match: $2"$'\n'"found: $3"
    fi
}

# expect_soon_none DESCRIPTION COMMAND...: COMMAND lists leftovers, which must go away.
expect_soon_none() {
    local description=$1 deadline=$((SECONDS + PATIENCE / 3)) leftovers
    shift
    while leftovers=$("$@" 2>&1 || echo "$1 failed") && [[ -n $leftovers ]] &&
        ((SECONDS < deadline)); do
        sleep 0.3
    done
    expect_equal "$description" '' "$leftovers"
}

# wait_for DESCRIPTION COMMAND...: ends the scenario unless COMMAND succeeds in time.
wait_for() {
    local description=$1 deadline=$((SECONDS + PATIENCE))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || die "gave up waiting for $description"
        sleep 0.3
    done
}
