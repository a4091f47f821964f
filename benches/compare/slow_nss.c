/* A name service that is as slow as a directory server, and leaves every answer to the next service. */

#define _GNU_SOURCE
#include <nss.h>
#include <pwd.h>
#include <unistd.h>

static constexpr useconds_t USER_MICROSECONDS = 2'000;
static constexpr useconds_t GROUPS_MICROSECONDS = 4'000;

enum nss_status _nss_slow_getpwnam_r(const char *, struct passwd *, char *, size_t, int *) {
    usleep(USER_MICROSECONDS);
    return NSS_STATUS_NOTFOUND;
}

enum nss_status _nss_slow_initgroups_dyn(const char *, gid_t, long *, long *, gid_t **, long, int *) {
    usleep(GROUPS_MICROSECONDS);
    return NSS_STATUS_NOTFOUND;
}
