/* sbxfs doctor: what this machine and each provider lack, and the cure. */
#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/connection.h"
#include "tools/sbxfs/doctor_trial.h"
#include "tools/sbxfs/program.h"
#include "tools/sbxfs/survey.h"

#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>

#define ALLOW_NAMESPACES                                                                           \
    "raise the sysctl user.max_user_namespaces, set kernel.unprivileged_userns_clone=1, or "       \
    "allow them in AppArmor or the container"

enum verdict {
    FINE,
    WARNING, /* something that few need will not work */
    FAULT,
};

static int check_watchdog(struct error *err)
{
    cleanup_close int connections = open_connections();
    if (connections >= 0)
        return 0;
    return error_set(err, ENOENT,
                     "clients may hang if the daemon is killed: run 'sudo mount -t fusectl none "
                     "/sys/fs/fuse/connections'");
}

static int check_namespaces(struct error *err)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        _exit(unshare(CLONE_NEWUSER) < 0 ? errno : 0);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return error_errno(err, "cannot try one");
    if (status == 0)
        return 0;
    return error_set(err, EPERM, "the kernel refuses one (%s): " ALLOW_NAMESPACES,
                     strerror(WIFEXITED(status) ? WEXITSTATUS(status) : EPERM));
}

static int check_bubblewrap(struct error *err)
{
    if (program_exists("bwrap"))
        return 0;
    return error_set(err, ENOENT, "local sandboxes need bwrap: install the package bubblewrap");
}

static int check_git(struct error *err)
{
    if (program_exists("git"))
        return 0;
    return error_set(err, ENOENT, "project=, diffs/ and apply need it: install the package git");
}

static int check_slirp(struct error *err)
{
    if (program_exists("slirp4netns"))
        return 0;
    return error_set(err, ENOENT, "network=outbound needs it: install the package slirp4netns");
}

/* Root makes groups itself, in either version; a user's come from their systemd. */
static bool can_limit(const char *controller)
{
    uid_t uid = geteuid();
    cleanup_free char *first_version = xasprintf("/sys/fs/cgroup/%s/tasks", controller);
    cleanup_free char *group =
        uid ? xasprintf("/sys/fs/cgroup/user.slice/user-%u.slice/user@%u.service", uid, uid)
            : xstrdup("/sys/fs/cgroup");
    cleanup_free char *list = read_value(group, "cgroup.controllers", &(struct error){ 0 });
    for (char *rest = list; rest;)
        if (streq(strsep(&rest, " "), controller))
            return access(group, W_OK) == 0;
    return access(first_version, W_OK) == 0;
}

static int check_cgroups(struct error *err)
{
    static const struct {
        const char *option, *controller;
    } limits[] = { { "cpus", "cpu" }, { "memory", "memory" }, { "pids", "pids" } };
    cleanup_buf struct buf lacking = { 0 };
    for_each_row (limit, limits)
        if (!can_limit(limit->controller))
            buf_printf(&lacking, " %s=", limit->option);
    if (lacking.len == 0)
        return 0;
    return error_set(err, EOPNOTSUPP, "local sandboxes will refuse%s: %s", buf_string(&lacking),
                     geteuid() ? "they need cgroup v2 and a systemd user session, with "
                                 "'Delegate=cpu memory pids' in user@.service"
                               : "mount /sys/fs/cgroup writable, with those controllers");
}

static const struct check {
    const char *name;
    int (*run)(struct error *err);
    enum verdict if_it_fails;
} checks[] = {
    { "FUSE", check_fuse, FAULT },
    { "watchdog", check_watchdog, WARNING },
    { "user namespaces", check_namespaces, FAULT },
    { "bubblewrap", check_bubblewrap, FAULT },
    { "git", check_git, WARNING },
    { "slirp4netns", check_slirp, WARNING },
    { "cgroups", check_cgroups, WARNING },
};

/* Gives 1 for a fault, to be counted. */
static int report(enum verdict verdict, const char *name, const char *text)
{
    static const char *const words[] = { [FINE] = "ok", [WARNING] = "warn", [FAULT] = "FAIL" };
    printf("%-4s  %-*s%s%s\n", words[verdict], *text ? 15 : 0, name, *text ? "  " : "", text);
    fflush(stdout);
    return verdict == FAULT;
}

static int report_provider(const json_t *provider)
{
    static const struct {
        const char *state, *cure;
    } cures[] = {
        { "unreachable", "start it, or correct its address in config.ini and mount again" },
        { "refused", "give it credentials that are valid, and mount again" },
        { "unusable", "mend that, and mount again" },
    };
    cleanup_free char *name = xasprintf("%s/", dig_text(provider, "name"));
    for_each_row (row, cures) {
        if (!streq(row->state, dig_text(provider, "state")))
            continue;
        cleanup_free char *text =
            xasprintf("%s (%s): %s", row->state, dig_text(provider, "reason"), row->cure);
        return report(FAULT, name, text);
    }
    return report(FINE, name, "");
}

static int report_trial(const char *mount)
{
    struct error err;
    return try_sandbox(mount, &err) < 0 ? report(FAULT, "a sandbox", err.text)
                                        : report(FINE, "a sandbox", "");
}

static int examine_mount(const char *path)
{
    struct error err;
    struct mount_line mount;
    cleanup_survey struct survey survey = { 0 };
    if (mount_find(path, &mount, &err) < 0) {
        int faults = check_fuse(&(struct error){ 0 }) == 0 ? report_trial(NULL) : 0;
        return faults + report(path ? FAULT : WARNING, "mount",
                               ERROR(0, "no provider was checked: %s", err.text)->text);
    }
    if (mount_health(&mount, &err) != MOUNT_HEALTHY || survey_take(mount.path, &survey, &err) < 0)
        return report(FAULT, "mount", err.text);

    int faults = report_trial(mount.path);
    report(FINE, "mount", mount.path);
    size_t i;
    json_t *provider;
    json_array_foreach (survey.providers, i, provider)
        faults += report_provider(provider);
    return faults;
}

int doctor_command(int argc, char **argv)
{
    next_option(argc, argv, ":", NULL);
    expect_operands(argc, 0, 1);
    int faults = 0;
    for_each_row (check, checks) {
        struct error err;
        faults += check->run(&err) < 0 ? report(check->if_it_fails, check->name, err.text)
                                       : report(FINE, check->name, "");
    }
    return faults + examine_mount(argv[optind]) > 0;
}
