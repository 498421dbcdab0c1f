/* Which limits a sandbox has: those asked for, the defaults, and changes while it runs. */
#include "providers/drivers/local/limits.h"

#include "common/json.h"
#include "providers/drivers/local/cgroup.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/view.h"

#include <sys/resource.h>
#include <sys/utsname.h>

enum {
    LEAST_MEMORY = 4 * MIB,
    LEAST_CPUS = 10, /* in thousandths: the kernel's shortest quota */
};

int limits_check(const struct options *options, struct error *err)
{
    if (options_number(options, "memory", LEAST_MEMORY) < LEAST_MEMORY)
        return error_set(err, EINVAL, "memory: the least is 4M, and a bare number counts bytes");
    if (options_number(options, "cpus", LEAST_CPUS) < LEAST_CPUS)
        return error_set(err, EINVAL, "cpus: the least is 0.01");
    return 0;
}

static uint64_t asked_amount(const struct controller *controller, const struct options *options)
{
    uint64_t asked = options_number(options, controller->option, 0);
    if (controller != &controllers[CONTROLLER_PIDS] ||
        !streq(options_text(options, "profile", ""), "maximum"))
        return asked;
    return asked ? MIN(asked, MAXIMUM_PROCESSES) : MAXIMUM_PROCESSES;
}

static json_t *load_amounts(const struct box *box)
{
    cleanup_buf struct buf text = { 0 };
    read_file(box->dir, BOX_LIMITS, KIB, &text);
    json_t *amounts = json_loads(buf_string(&text), 0, NULL);
    return amounts ? amounts : json_object();
}

static int save_amounts(const struct box *box, const json_t *amounts, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    buf_add_json(&text, amounts, false);
    if (swap_file(box->dir, BOX_LIMITS, buf_span(&text), 0600) < 0)
        return error_errno(err, "cannot write %s/" BOX_LIMITS, box->path);
    return 0;
}

static void put_count(json_t *object, const char *key, uint64_t count)
{
    if (count)
        json_object_set_new(object, key, json_integer((json_int_t)count));
}

/* A sandbox starts with every limit that was asked for or not at all, so those are in force. */
static uint64_t amount_in_force(const struct controller *controller, const struct box *box,
                                const struct options *options)
{
    uint64_t asked = asked_amount(controller, options);
    json_auto_t *amounts = asked ? NULL : load_amounts(box);
    return (uint64_t)dig_number(amounts, controller->option, (int64_t)asked);
}

struct limits limits_in_force(const struct box *box)
{
    uint64_t page = (uint64_t)getpagesize();
    return (struct limits){
        .millicpus = amount_in_force(&controllers[CONTROLLER_CPU], box, box->options),
        .memory = amount_in_force(&controllers[CONTROLLER_MEMORY], box, box->options) / page * page,
        .pids = amount_in_force(&controllers[CONTROLLER_PIDS], box, box->options),
        .network = options_text(box->options, "network", "none"),
        .profile = options_text(box->options, "profile", "standard"),
    };
}

/* Gives the hierarchy in which the limit is now in force, or NULL. */
static const struct hierarchy *enforce(const struct controller *controller, uint64_t amount,
                                       struct jail *jail, const struct box *box, struct error *err)
{
    const struct hierarchy *in = hierarchy_enter(controller, jail, box, err);
    if (!in || controller_apply(controller, in->group, in->is_unified, amount, err) < 0)
        return NULL;
    return in;
}

int limits_enter(struct jail *jail, const struct box *box, bool are_groups_covered,
                 struct error *err)
{
    /* A default depends on the group that this process is in, so all come before it moves. */
    uint64_t amounts[CONTROLLERS];
    for (int i = 0; i < CONTROLLERS; i++) {
        amounts[i] = asked_amount(&controllers[i], box->options);
        if (!amounts[i] && controllers[i].default_amount)
            amounts[i] = controllers[i].default_amount();
    }
    const struct hierarchy *in[CONTROLLERS] = { 0 };
    json_auto_t *enforced = json_object();
    for (int i = 0; i < CONTROLLERS; i++) {
        const char *option = controllers[i].option;
        /* A default is optional. So is the profile's limit on processes, which is an rlimit too. */
        if (amounts[i] && (in[i] = enforce(&controllers[i], amounts[i], jail, box, err)))
            put_count(enforced, option, amounts[i]);
        else if (options_find(box->options, option))
            return error_set(err, EOPNOTSUPP, "%s cannot be enforced here: %s", option, err->text);
    }
    /* The log explains a start that fails, and systemd's refusal of a default is no such cause. */
    if (ftruncate(STDERR_FILENO, 0) < 0)
        return error_errno(err, "cannot empty %s/" BOX_LOG, box->path);
    /* From a cgroup namespace rooted at "helper", version 2 would let no run into "runs". */
    if (!has_entered_unified_hierarchy()) {
        jail_add(jail, "--unshare-cgroup-try");
        if (limits_show_legacy(jail, box, err) < 0)
            return -1;
    }
    for (int i = 0; i < CONTROLLERS; i++)
        if (in[i] &&
            limits_show_counters(jail, &controllers[i], in[i], are_groups_covered, err) < 0)
            return -1;
    return save_amounts(box, enforced, err);
}

/* Before Linux 5.14, RLIMIT_NPROC counts the user's processes outside the sandbox too. */
static bool counts_processes_by_namespace(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.14") >= 0;
}

int limits_complete(const struct box *box, pid_t supervisor, struct error *err)
{
    const struct controller *pids = &controllers[CONTROLLER_PIDS];
    if (amount_in_force(pids, box, box->options) || !counts_processes_by_namespace())
        return 0;
    uint64_t count = pids->default_amount();
    if (prlimit(supervisor, RLIMIT_NPROC, &(struct rlimit){ count, count }, NULL) < 0)
        return 0; /* it is only a default, and `info` will not show it */
    json_auto_t *amounts = load_amounts(box);
    put_count(amounts, pids->option, count);
    return save_amounts(box, amounts, err);
}

/*
 * In version 1 a sandbox has no group for the CPU until it has a limit, since a group would change
 * its share of a busy machine. One that is made later takes the helper in with the runs.
 */
static char *make_late_group(const struct box *box, const char *parent, struct error *err)
{
    cleanup_free char *group = cgroup_make(box, parent);
    cleanup_free char *runs = group ? xasprintf("%s/runs", group) : NULL;
    if (group && mkdir(runs, 0755) == 0)
        return steal(&group);
    error_format(err, EOPNOTSUPP, "cannot make a cgroup in %s: %s", parent, strerror(errno));
    return NULL;
}

/* A limit that cannot be enforced would keep a stopped sandbox from ever starting again. */
static int check_next_start(const struct box *box, struct error *err)
{
    json_auto_t *amounts = load_amounts(box);
    if (geteuid() == 0 || dig(amounts, controllers[CONTROLLER_MEMORY].option))
        return 0;
    return error_set(err, EOPNOTSUPP, "it had no cgroup when it last ran; " NEEDS_CGROUPS);
}

static int change(const struct controller *controller, const struct box *box, uint64_t amount,
                  struct error *err)
{
    struct host_process supervisor;
    if (process_load(box, BOX_SUPERVISOR, &supervisor) < 0 || !process_is_alive(supervisor))
        return check_next_start(box, err);
    cleanup_free char *place = cgroup_of(supervisor.pid, controller->name);
    bool is_unified = !place;
    if (is_unified)
        place = cgroup_of(supervisor.pid, UNIFIED);
    cleanup_free char *group = place ? cgroup_holding(box, place) : NULL;
    if (!group && !is_unified && controller == &controllers[CONTROLLER_CPU] &&
        !(group = make_late_group(box, place, err)))
        return -1;
    /* In version 2, a group that the supervisor is directly in is one that a pause has made. */
    if (!group || (is_unified && streq(group, place)))
        return error_set(err, EOPNOTSUPP,
                         "it was started with no cgroup for that; " NEEDS_CGROUPS
                         ", and then a stop and a start");
    cleanup_free char *helper = xasprintf("%s/helper", group);
    cleanup_free char *runs = xasprintf("%s/runs", group);
    bool is_late = !streq(place, group) && !streq(place, helper);
    if (is_late && box_gather(box, controller->name, runs, err) < 0)
        return -1;
    return controller_apply(controller, group, is_unified, amount, err);
}

int limits_change(const struct box *box, const struct options *from, const struct options *to,
                  struct error *err)
{
    bool differs[CONTROLLERS];
    for (int i = 0; i < CONTROLLERS; i++) {
        const struct controller *controller = &controllers[i];
        differs[i] = asked_amount(controller, from) != asked_amount(controller, to);
        if (!differs[i] || change(controller, box, amount_in_force(controller, box, to), err) == 0)
            continue;
        for (int done = 0; done <= i; done++)
            if (differs[done])
                change(&controllers[done], box, amount_in_force(&controllers[done], box, from),
                       &(struct error){ 0 });
        return error_prefix(err, "cannot change %s", controller->option);
    }
    return 0;
}
