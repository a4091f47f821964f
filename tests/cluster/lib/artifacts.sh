# shellcheck shell=bash
# Fetches Hadoop and Spark from Maven Central, and compiles our Java against them.
# shellcheck source-path=SCRIPTDIR disable=SC2154

# fetch_jars PROJECT VERSION: fills $cache/PROJECT-VERSION unless it is there.
fetch_jars() {
    local jars=$cache/$1-$2 output
    [[ -d $jars ]] && return
    echo "# fetching $1 $2"
    rm -rf "$jars.partial"
    output=$(mvn --batch-mode --quiet --file "$suite/maven/$1.xml" -Drelease="$2" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$jars.partial" 2>&1) ||
        die "cannot fetch $1 $2: $output"
    chmod -R a+rX "$jars.partial"
    mv "$jars.partial" "$jars"
}

fetch_hadoop() {
    fetch_jars hadoop "$1"
}

fetch_spark() {
    fetch_jars spark "$SPARK_VERSION"
}

# compile JARS OUTPUT SOURCE...
compile() {
    local jars=$1 output=$2
    shift 2
    rm -rf "$output"
    # The path warnings are about the manifests of other projects' jars.
    javac -Xlint:all,-path -Werror -proc:none -cp "$jars/*" -d "$output" "$@"
}

compile_yarn_classes() {
    compile "$cache/hadoop-$NEWEST_HADOOP" "$1" "$suite"/java/{Client,AcceleratorPlugin}.java
}

compile_spark_job() {
    compile "$cache/spark-$SPARK_VERSION" "$1" "$suite/java/SumOfSquares.java"
    jar --create --file "$1/job.jar" -C "$1" SumOfSquares.class
}
