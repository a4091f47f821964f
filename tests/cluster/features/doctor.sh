# shellcheck shell=bash
# A node that has just run jobs correctly must get a clean bill of health.

configure_doctor() {
    :
}

check_doctor() {
    local status=0
    ce_admin doctor --user yarn &>"$NODE/logs/doctor" || status=$?
    expect_equal 'doctor: it finds no fault in a working node' 'status 0' \
        "$(grep '^FAULT' "$NODE/logs/doctor" || true; echo "status $status")"
}
