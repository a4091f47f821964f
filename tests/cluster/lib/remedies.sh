# shellcheck shell=bash
# Does what ce-admin doctor says, as an administrator would.

# fault_ids: those that doctor finds now, on one line.
fault_ids() {
    { ce_admin doctor --json 2>/dev/null || true; } | jq -r '[.faults[].id] | join(" ")'
}

# set_property FILE NAME VALUE: as in Hadoop, the last value wins.
set_property() {
    sed -i "s|</configuration>|$(print_properties "$2=$3")\n&|" "$1"
}

# set_key SECTION KEY VALUE: an empty section is the top of the config.
set_key() {
    sed -i -E "/^\[$1\]/,/^\[/{/^$2=/d}" "$EXECUTOR_CONFIG"
    if [[ -z $1 ]]; then
        sed -i -e "1i $2=$3" -e "/^$2=/d" "$EXECUTOR_CONFIG"
    else
        executor_config "[$1]" "$2=$3"
    fi
}

follow_remedies() {
    local remedy remedies
    mapfile -t remedies < <({ ce_admin doctor --json 2>/dev/null || true; } | jq -r '.faults[].remedy')
    for remedy in "${remedies[@]}"; do
        echo "following: $remedy" >&2
        if [[ $remedy =~ ^set\ ([^=]+)=([^ ]*)\ in\ (.*\.xml)$ ]]; then
            set_property "${BASH_REMATCH[3]}" "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
        elif [[ $remedy =~ ^set\ ([^=]+)=([^ ]*)\ (under\ \[(.*)\]\ )?in ]]; then
            set_key "${BASH_REMATCH[4]}" "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
        else
            PATH=$NODE/release:$PATH bash -c "$remedy" >&2 || true
        fi
    done
}
