/* floor CONFIG GROUP [CGROUP RULE...]
 *
 * The system calls and the one NSS look-up that the protocol asks of every executor, and then any v1
 * device rules. It parses nothing and judges nothing. Built with GUARDED=1, it also makes the fewest
 * system calls that clean the process, drop capabilities, and let device calls add up. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>

static char buffer[1024];
static struct stat status;

static long must(long result) {
    if (result < 0)
        _exit(1);
    return result;
}

static void read_once(int directory, const char *name) {
    const int file = must(openat(directory, name, O_RDONLY));
    must(read(file, buffer, sizeof buffer));
    close(file);
}

static void clean_process() {
    sigset_t none;
    struct rlimit limit;
    must(sigemptyset(&none) | sigprocmask(SIG_SETMASK, &none, nullptr));
    for (int timer = ITIMER_REAL; timer <= ITIMER_PROF; timer++)
        must(setitimer(timer, &(struct itimerval){}, nullptr));
    must(getrlimit(RLIMIT_AS, &limit) | getrlimit(RLIMIT_CPU, &limit) | getrlimit(RLIMIT_NOFILE, &limit));
    for (int stream = 0; stream < 3; stream++)
        must(fcntl(stream, F_GETFL));
    syscall(SYS_close_range, 3, ~0U, 0);
    umask(022);
}

static void read_installation(char *config, const char *group) {
    must(readlink("/proc/self/exe", buffer, sizeof buffer) | stat("/proc/self/exe", &status));
    read_once(AT_FDCWD, config);
    must(lstat("/", &status));
    for (; *config; *strrchr(config, '/') = '\0')
        must(lstat(config, &status));
    must(getgrnam(group) ? 0 : -1);
}

static void deny(const char *path, char **rules) {
    const char *record = "trusted.floor";
    const int cgroup = must(open(path, O_RDONLY)), file = must(openat(cgroup, "devices.deny", O_WRONLY));
    if (GUARDED) {
        constexpr __u32 kept = 1 << CAP_SYS_ADMIN;
        struct __user_cap_data_struct sets[2] = {{.effective = kept, .permitted = kept}};
        must(setresuid(0, 0, 0));
        must(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets));
        must(fstatfs(cgroup, &(struct statfs){}) | flock(file, LOCK_EX));
        fgetxattr(cgroup, record, buffer, sizeof buffer);
        must(fsetxattr(cgroup, record, "0", 1, 0));
        read_once(cgroup, "devices.list");
    }
    for (; *rules; rules++)
        must(write(file, *rules, strlen(*rules)));
    if (GUARDED)
        must(fsetxattr(cgroup, record, "1", 1, 0));
    close(file);
    close(cgroup);
}

int main(int count, char **arguments) {
    must(count - 3);
    if (GUARDED)
        clean_process();
    read_installation(arguments[1], arguments[2]);
    if (count > 3)
        deny(arguments[3], arguments + 4);
    _exit(0);
}
