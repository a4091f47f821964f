# shellcheck shell=bash
# Fetches Hadoop and Spark from Maven Central, and compiles our Java against them.
# shellcheck source-path=SCRIPTDIR disable=SC2154

# fetch_jars PROJECT VERSION: fills $cache/PROJECT-VERSION unless it is there.
fetch_jars() {
    local jars=$cache/$1-$2 output
    [[ -d $jars ]] && return
    echo "# fetching $1 $2"
    rm -rf "$jars.partial"
    [[ -x $CE_MAVEN && -x $CE_JDK/bin/javac ]] || die "Java $JAVA_RELEASE and Maven 3.10 must be on the PATH"
    output=$(JAVA_HOME=$CE_JDK "$CE_MAVEN" --batch-mode --quiet --file "$suite/maven/$1.xml" -Drelease="$2" \
        validate dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$jars.partial" 2>&1) ||
        die "cannot fetch $1 $2: $output"
    chmod -R a+rX "$jars.partial"
    mv "$jars.partial" "$jars"
}

fetch_hadoop() {
    fetch_jars hadoop "$1"
}

# Only its jar, since the cluster's jars have all that it needs. Maven would insist on its parent's POM.
fetch_distributed_shell() {
    local name=hadoop-yarn-applications-distributedshell
    local jar=$cache/hadoop-$1/$name-$1.jar
    [[ -e $jar ]] || curl --fail --silent --show-error --remove-on-error --max-time 300 --output "$jar" \
        "https://repo.maven.apache.org/maven2/org/apache/hadoop/$name/$1/$name-$1.jar"
}

fetch_spark() {
    fetch_jars spark "$SPARK_VERSION"
}

# Loading classes from jars is most of a daemon's start. This archives those that the daemons
# have loaded in the scenarios on this machine, if any have run.
make_class_archive() {
    local dir=$cache/hadoop-$NEWEST_HADOOP IFS=: output
    local classpath=("$dir"/*.jar)
    [[ ! -e $dir/classes.jsa && -n $(ls "$cache/class-lists" 2>/dev/null) ]] || return 0
    sed -n 's/ id: [0-9]*$//p' "$cache"/class-lists/* | awk '!seen[$0]++' >"$cache/class-list"
    output=$("$CE_JDK/bin/java" -Xshare:dump "${JVM_OPTIONS[@]}" -XX:SharedClassListFile="$cache/class-list" \
        -XX:SharedArchiveFile="$dir/classes.jsa" -cp "${classpath[*]}" 2>&1) || die "cannot archive the classes: $output"
}

# compile RELEASE JARS OUTPUT SOURCE...
compile() {
    local release=$1 jars=$2 output=$3
    shift 3
    rm -rf "$output"
    # The path warnings are about the manifests of other projects' jars.
    "$CE_JDK/bin/javac" --release "$release" -Xlint:all,-path -Werror -proc:none -cp "$jars/*" -d "$output" "$@"
}

compile_yarn_classes() {
    compile "$HADOOP_3_3_JAVA_RELEASE" "$cache/hadoop-$NEWEST_HADOOP" "$1" \
        "$suite"/java/{Client,ShellSession,AcceleratorPlugin}.java
    compile "$JAVA_RELEASE" "$cache/hadoop-$NEWEST_HADOOP" "$1-mapreduce" "$suite/java/WordCount.java"
}

compile_spark_job() {
    compile "$JAVA_RELEASE" "$cache/spark-$SPARK_VERSION" "$1" "$suite/java/SumOfSquares.java"
    "$CE_JDK/bin/jar" --create --file "$1/job.jar" -C "$1" SumOfSquares.class
}
