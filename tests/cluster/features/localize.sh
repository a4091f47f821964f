# shellcheck shell=bash
# Private files: the NodeManager runs its localizer as the user, and has the
# executor list a directory whose link is named "*".

configure_localize() {
    :
}

check_localize() {
    local home=$NODE/home/alice job
    mkdir "$home/library"
    echo private >"$home/input"
    echo one >"$home/library/first"
    echo two >"$home/library/second file"
    chown -R alice: "$home"
    chmod 600 "$home/input"

    job=$(start_job alice "file:input=$home/input" "file:library/*=$home/library")
    expect_equal 'localize: the job gets a file that only its user can read' private \
        "$(ask_job "$job" 'cat input')"
    expect_equal 'localize: the copy belongs to the user' alice "$(ask_job "$job" 'stat -Lc %U input')"
    expect_equal 'localize: a wildcard links every file of a directory, and nothing else' \
        'first input second file' "$(ask_job "$job" 'find . -type l -not -name ".*" -printf "%P\n" | sort | xargs')"
    end_jobs "$job"
}
