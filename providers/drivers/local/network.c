/* network=outbound: slirp4netns turns the sandbox's packets into ordinary connections. */
#include "providers/drivers/local/process.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

struct slirp {
    int network, supervisor, ready;
};

/* slirp4netns answers at this address. With no network it is unreachable, so lookups fail fast. */
void network_resolver(const struct box *box, struct buf *out)
{
    if (box_option_is(box, "network", "host"))
        read_file(AT_FDCWD, "/etc/resolv.conf", MIB, out);
    else
        buf_puts(out, "nameserver 10.0.2.3\n");
}

static int become_slirp(const struct box *box, void *context, struct error *err)
{
    const struct slirp *slirp = context;
    /* It must be root where the network is owned: one user namespace above the sandbox's own. */
    if (geteuid() != 0 && setns(ioctl(slirp->network, NS_GET_USERNS), CLONE_NEWUSER) < 0)
        return error_errno(err, "cannot enter the sandbox's user namespace");
    if (setsid() < 0 || chdir("/") < 0)
        return error_errno(err, "cannot detach slirp4netns");
    cleanup_free char *path = getenv("PATH") ? xstrdup(getenv("PATH")) : NULL;
    cleanup_free char *network = xasprintf("/proc/self/fd/%s", pass_fd(slirp->network));
    cleanup_free char *ready = xasprintf("--ready-fd=%s", pass_fd(slirp->ready));
    cleanup_free char *ends = xasprintf("--exit-fd=%s", pass_fd(slirp->supervisor));
    clearenv();
    if (path)
        setenv("PATH", path, 1);
    execlp("slirp4netns", "slirp4netns", "--configure", "--mtu=65520", "--disable-host-loopback",
           "--enable-sandbox", "--enable-seccomp", "--netns-type=path", ready, ends, network,
           "tap0", NULL);
    return error_set(err, EOPNOTSUPP,
                     "network=outbound needs slirp4netns, which cannot be run (%s): install it",
                     strerror(errno));
}

static int open_network(const struct box *box, struct slirp *slirp, struct error *err)
{
    struct host_process supervisor;
    if (process_load(box, BOX_SUPERVISOR, &supervisor) < 0)
        return error_errno(err, "cannot find its supervisor");
    cleanup_free char *path = xasprintf("/proc/%d/ns/net", supervisor.pid);
    slirp->network = open(path, O_RDONLY | O_CLOEXEC);
    if (slirp->network < 0 || (slirp->supervisor = process_open(supervisor)) < 0)
        return error_errno(err, "cannot open %s", path);
    return 0;
}

static int start_slirp(const struct box *box, struct slirp *slirp, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    cleanup_close int ready = ends[0];
    slirp->ready = ends[1];
    pid_t pid = spawn(box, become_slirp, slirp, err);
    close_at(&slirp->ready);
    if (pid < 0 || process_save(box, BOX_SLIRP, pid, err) < 0)
        return -1;
    if (read(ready, &(char){ 0 }, 1) == 1)
        return 0;
    cleanup_buf struct buf said = { 0 };
    waitpid(pid, NULL, 0);
    return error_set(err, EOPNOTSUPP, "network=outbound: slirp4netns failed: %s",
                     box_last_words(box, &said));
}

int network_up(const struct box *box, struct error *err)
{
    if (access("/dev/net/tun", R_OK | W_OK) < 0)
        return error_set(err, EOPNOTSUPP,
                         "network=outbound needs /dev/net/tun (%s): load the module tun, and give "
                         "the device mode 0666",
                         strerror(errno));
    struct slirp slirp = { -1, -1, -1 };
    int result = open_network(box, &slirp, err) < 0 ? -1 : start_slirp(box, &slirp, err);
    close_at(&slirp.network);
    close_at(&slirp.supervisor);
    return result;
}

/* The interface goes with the process. */
int network_down(const struct box *box, struct error *err)
{
    struct host_process slirp;
    if (process_load(box, BOX_SLIRP, &slirp) == 0 && process_end(slirp, 0, err) < 0)
        return -1;
    unlinkat(box->dir, BOX_SLIRP, 0);
    return 0;
}
