# shellcheck shell=bash disable=SC2034
# What the runner and the scenarios share.

export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C.UTF-8
suite=$(realpath "${BASH_SOURCE[0]%/*}/..")
checkout=$(realpath "$suite/../..")
cache=$checkout/target/cluster
readonly NEWEST_HADOOP=3.5.0 SPARK_VERSION=4.3.0

die() {
    echo "tests/cluster: $*" >&2
    exit 1
}
