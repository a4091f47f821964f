# shellcheck shell=bash
# The NodeManager's traffic shaping, whose tc commands the executor checks and
# runs. Only for the v1 guest.
#
# It needs a scenario of its own. The NodeManager's clean-up stops at a class that
# it cannot delete, and then leaves the cgroups of other handlers behind: after
# every runc job, and after any job whose cgroup was busy at the first attempt.

configure_network() {
    mkdir /sys/fs/cgroup/net_cls
    mount -n -t cgroup -o net_cls cgroup /sys/fs/cgroup/net_cls
    install -d -o yarn -g hadoop /sys/fs/cgroup/net_cls/hadoop-yarn
    executor_top_level_config feature.tc.enabled=true
    yarn_config yarn.nodemanager.resource.network enabled=true interface=lo outbound-bandwidth-mbit=10000
}

# traffic_class CLASS_ID: takes the id in the form of net_cls.classid.
traffic_class() {
    tc class show dev lo classid "$(printf '%x:%x' $(($1 >> 16)) $(($1 & 0xffff)))"
}

check_network() {
    local job cgroup class
    job=$(start_job bob)
    cgroup=/sys/fs/cgroup/net_cls/hadoop-yarn/$(container_id "$job")
    class=$(cat "$cgroup/net_cls.classid")
    expect_match 'network: the job is in the cgroup that marks its packets' \
        "net_cls:${cgroup#*/net_cls}" "$(ask_job "$job" 'cat /proc/self/cgroup')"
    expect_match 'network: that mark has a class with a rate' '^class htb 42:.* rate ' "$(traffic_class "$class")"
    end_jobs "$job"
    expect_soon_none 'network: the class goes when the job ends' traffic_class "$class"
}
