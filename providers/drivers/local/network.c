/* A sandbox's network namespace. For network=outbound, slirp4netns makes its packets connections.
 */
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/public_only.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#define HELPER_RESOLVER "nameserver 127.0.0.1\n"
#define SLIRP_RESOLVER "nameserver 10.0.2.3\n"

struct box_network {
    int namespace, supervisor; /* descriptors */
    int ready;                 /* where slirp4netns says that it is */
};

static void box_network_close(struct box_network *network)
{
    close_at(&network->namespace);
    close_at(&network->supervisor);
}

#define cleanup_network __attribute__((cleanup(box_network_close)))

static bool has_secret(const struct box *box)
{
    for_each_option (option, box->options)
        if (after_prefix(option->key, "secret."))
            return true;
    return false;
}

/* Both are named, since ctl/set can change which one answers. Asking the other fails at once. */
void network_resolver(const struct box *box, struct buf *out)
{
    if (box_option_is(box, "network", "host"))
        read_file(AT_FDCWD, "/etc/resolv.conf", MIB, out);
    else if (box_option_is(box, "network", "outbound") && !has_secret(box))
        buf_puts(out, SLIRP_RESOLVER HELPER_RESOLVER);
    else
        buf_puts(out, HELPER_RESOLVER SLIRP_RESOLVER);
}

static int open_network(const struct box *box, struct box_network *network, struct error *err)
{
    struct host_process supervisor;
    *network = (struct box_network){ -1, -1, -1 };
    if (process_load(box, BOX_SUPERVISOR, &supervisor) < 0)
        return error_errno(err, "cannot find its supervisor");
    cleanup_free char *path = xasprintf("/proc/%d/ns/net", supervisor.pid);
    network->namespace = open(path, O_RDONLY | O_CLOEXEC);
    if (network->namespace < 0 || (network->supervisor = process_open(supervisor)) < 0)
        return error_errno(err, "cannot open %s", path);
    return 0;
}

/* Makes this process root where the network is owned: one user namespace above the sandbox's own.
 */
static int become_owner(const struct box_network *network, struct error *err)
{
    if (geteuid() != 0 && setns(ioctl(network->namespace, NS_GET_USERNS), CLONE_NEWUSER) < 0)
        return error_errno(err, "cannot enter the sandbox's user namespace");
    return 0;
}

static int enter(const struct box_network *network, struct error *err)
{
    if (become_owner(network, err) < 0)
        return -1;
    if (setns(network->namespace, CLONE_NEWNET) < 0)
        return error_errno(err, "cannot enter the sandbox's network namespace");
    return 0;
}

/* Each of the next four is a child's whole life. */

static int free_low_ports(const struct box *box, void *network, struct error *err)
{
    if (enter(network, err) < 0)
        return -1;
    cleanup_close int fd =
        open("/proc/sys/net/ipv4/ip_unprivileged_port_start", O_WRONLY | O_CLOEXEC);
    _exit(write_all(fd, span_of("0")) < 0);
}

static int restrict_outbound(const struct box *box, void *network, struct error *err)
{
    struct ifaddrs *own;
    if (getifaddrs(&own) < 0)
        return error_errno(err, "cannot list the host's addresses");
    if (enter(network, err) < 0 || public_only_begin(own, err) < 0)
        return -1;
    _exit(0);
}

static int remove_device(const struct box *box, void *network, struct error *err)
{
    if (enter(network, err) < 0 || public_only_end(err) < 0)
        return -1;
    _exit(0);
}

static int become_slirp(const struct box *box, void *context, struct error *err)
{
    const struct box_network *network = context;
    if (become_owner(network, err) < 0)
        return -1;
    if (setsid() < 0 || chdir("/") < 0)
        return error_errno(err, "cannot detach slirp4netns");
    cleanup_free char *path = getenv("PATH") ? xstrdup(getenv("PATH")) : NULL;
    cleanup_free char *namespace = xasprintf("/proc/self/fd/%s", pass_fd(network->namespace));
    cleanup_free char *ready = xasprintf("--ready-fd=%s", pass_fd(network->ready));
    cleanup_free char *ends = xasprintf("--exit-fd=%s", pass_fd(network->supervisor));
    clearenv();
    if (path)
        setenv("PATH", path, 1);
    execlp("slirp4netns", "slirp4netns", "--configure", "--mtu=65520", "--disable-host-loopback",
           "--enable-sandbox", "--enable-seccomp", "--netns-type=path", ready, ends, namespace,
           OUTBOUND_DEVICE, NULL);
    return error_set(err, EOPNOTSUPP,
                     "network=outbound needs slirp4netns, which cannot be run (%s): install it",
                     strerror(errno));
}

/*
 * The helper has no capabilities, and its gateway listens on ports 53, 80 and 443. Where /proc/sys
 * is read-only, as in some containers, it goes without them and is only a proxy.
 */
static void allow_low_ports(const struct box *box)
{
    cleanup_network struct box_network network = { -1, -1 };
    struct error err;
    if (!box_option_is(box, "network", "host") && open_network(box, &network, &err) == 0)
        run_to_end(box, free_low_ports, &network, &err);
}

static int start_slirp(const struct box *box, struct box_network *network, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    cleanup_close int ready = ends[0];
    network->ready = ends[1];
    pid_t pid = spawn(box, become_slirp, network, err);
    close_at(&network->ready);
    if (pid < 0 || process_save(box, BOX_SLIRP, pid, err) < 0)
        return -1;
    if (read(ready, &(char){ 0 }, 1) == 1)
        return 0;
    cleanup_buf struct buf said = { 0 };
    waitpid(pid, NULL, 0);
    return error_set(err, EOPNOTSUPP, "network=outbound: slirp4netns failed: %s",
                     box_log_tail(box, &said));
}

int network_up(const struct box *box, struct error *err)
{
    if (access("/dev/net/tun", R_OK | W_OK) < 0)
        return error_set(err, EOPNOTSUPP,
                         "network=outbound needs /dev/net/tun (%s): load the module tun, and give "
                         "the device mode 0666",
                         strerror(errno));
    cleanup_network struct box_network network;
    if (open_network(box, &network, err) < 0 ||
        run_to_end(box, restrict_outbound, &network, err) < 0)
        return -1;
    if (start_slirp(box, &network, err) == 0)
        return 0;
    run_to_end(box, remove_device, &network, &(struct error){ 0 });
    return -1;
}

int network_begin(const struct box *box, struct error *err)
{
    allow_low_ports(box);
    return box_option_is(box, "network", "outbound") ? network_up(box, err) : 0;
}

int network_down(const struct box *box, struct error *err)
{
    struct host_process slirp;
    if (process_load(box, BOX_SLIRP, &slirp) == 0 && process_end(slirp, 0, err) < 0)
        return -1;
    cleanup_network struct box_network network = { -1, -1 };
    if (unlinkat(box->dir, BOX_SLIRP, 0) < 0 || !box_is_alive(box))
        return 0;
    return open_network(box, &network, err) < 0 ? -1
                                                : run_to_end(box, remove_device, &network, err);
}
