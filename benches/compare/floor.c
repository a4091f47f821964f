/* floor CONFIG GROUP [STEP OPERAND]...
 *
 * The system calls and the one NSS look-up that the protocol asks of every executor, and then the steps.
 * It parses nothing and judges nothing. Built with GUARDED=1, it also makes the fewest system calls that
 * clean the process, drop capabilities and let device calls add up. And it forks where our executor has
 * to: for a walk with no way back to root, and for a write that a frozen disk may hold up. */

#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

static char buffer[1024];
static struct stat status;
static uid_t user;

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

static void drop_capabilities() {
    constexpr __u32 kept = 1 << CAP_SYS_ADMIN | 1 << CAP_SETUID | 1 << CAP_CHOWN | 1 << CAP_FOWNER | 1 << CAP_DAC_OVERRIDE;
    struct __user_cap_data_struct sets[2] = {{.effective = kept, .permitted = kept}};
    must(setresuid(0, 0, 0));
    must(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets));
}

static void look_up(const char *name) {
    const struct passwd *account = getpwnam(name);
    must(account ? 0 : -1);
    user = account->pw_uid;
}

static void list_groups(const char *name) {
    gid_t groups[64];
    must(getgrouplist(name, user, groups, &(int){64}));
}

static void make_directory(const char *path) {
    must(mkdir(path, 0750));
}

static void hand_over(const char *path) {
    must(chown(path, user, -1) | chmod(path, 02750));
}

static void write_file(const char *path) {
    const int file = must(open(path, O_WRONLY | O_CREAT, 0600));
    must(write(file, "t", 1));
    close(file);
}

/* Readers see all of it or nothing. */
static void publish(const char *path) {
    snprintf(buffer, sizeof buffer, "%s.tmp", path);
    write_file(buffer);
    must(rename(buffer, path));
}

static void empty(int parent, const char *name) {
    DIR *listing = fdopendir(must(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW)));
    must(listing ? 0 : -1);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] == '.')
            continue;
        if (entry->d_type == DT_DIR)
            empty(dirfd(listing), entry->d_name);
        must(unlinkat(dirfd(listing), entry->d_name, entry->d_type == DT_DIR ? AT_REMOVEDIR : 0));
    }
    closedir(listing);
}

static void empty_tree(const char *path) {
    empty(AT_FDCWD, path);
}

static void remove_path(const char *path) {
    must(remove(path));
}

static void run(const char *program) {
    must(setsid() | setuid(user));
    must(execl(program, program, nullptr));
}

static void signal_nobody(const char *) {
    kill(-(1 << 22), 0);
}

static const struct {
    const char *name;
    void (*take)(const char *);
} STEPS[] = {
    {"user", look_up},     {"groups", list_groups}, {"mkdir", make_directory}, {"chown", hand_over},
    {"write", write_file}, {"publish", publish},    {"empty", empty_tree},     {"remove", remove_path},
    {"run", run},          {"signal", signal_nobody},
};

/* `fork WHEN` starts a child, which takes the steps up to `exit` and is waited for. */
static void take_steps(char **step) {
    for (bool is_forked = false; *step; step += 2) {
        if (strcmp(*step, "deny") == 0) {
            deny(step[1], step + 2);
            return;
        }
        if (strcmp(*step, "fork") == 0 && (GUARDED || strcmp(step[1], "always") == 0)) {
            is_forked = must(fork()) == 0;
            int ended = 0;
            must(is_forked || (wait(&ended) > 0 && ended == 0) ? 0 : -1);
            while (!is_forked && strcmp(*step, "exit") != 0)
                step += 2;
        }
        if (is_forked && strcmp(*step, "exit") == 0)
            _exit(0);
        for (size_t index = 0; index < sizeof STEPS / sizeof *STEPS; index++)
            if (strcmp(*step, STEPS[index].name) == 0)
                STEPS[index].take(step[1]);
    }
}

int main(int count, char **arguments) {
    must(count - 3);
    if (GUARDED)
        clean_process();
    read_installation(arguments[1], arguments[2]);
    if (GUARDED && count > 3)
        drop_capabilities();
    take_steps(arguments + 3);
    _exit(0);
}
