# shellcheck shell=bash disable=SC2034
# What the runner and the scenarios share.

# Found on the caller's PATH. The scenarios inherit these, and get a PATH of their own.
export CE_JDK=${CE_JDK:-$(dirname "$(dirname "$(realpath -q "$(command -v javac)")")")}
export CE_MAVEN=${CE_MAVEN:-$(command -v mvn)}
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C.UTF-8
suite=$(realpath "${BASH_SOURCE[0]%/*}/..")
checkout=$(realpath "$suite/../..")
cache=$checkout/target/cluster
readonly NEWEST_HADOOP=3.5.0 SPARK_VERSION=4.3.0
readonly JAVA_RELEASE=25
# Hadoop 3.3 calls Subject.getSubject, which Java 23 and later refuse.
readonly HADOOP_3_3_JAVA_RELEASE=17
# Chosen for a quick start, which matters most under emulation.
readonly JVM_OPTIONS=(-Xms256m -Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData
    -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -Djava.net.preferIPv4Stack=true
    --add-opens=java.base/java.lang=ALL-UNNAMED -Xlog:disable -Xlog:all=warning:stderr)

# java_home_for HADOOP_VERSION
java_home_for() {
    if [[ $1 == 3.3.* ]]; then
        echo "/usr/lib/jvm/java-$HADOOP_3_3_JAVA_RELEASE-openjdk-$(dpkg --print-architecture)"
    else
        echo "$CE_JDK"
    fi
}

die() {
    echo "tests/cluster: $*" >&2
    exit 1
}
