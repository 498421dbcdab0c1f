/* Which limits a sandbox has: those asked for, the defaults, and changes while it runs. */
#include "providers/drivers/local/limits.h"

#include "common/json.h"
#include "providers/drivers/local/cgroup.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/view.h"
#include "providers/sandbox/sandbox.h"

#include <sys/resource.h>
#include <sys/utsname.h>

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
static uint64_t amount_in_force(const struct controller *controller, const struct box *box)
{
    uint64_t asked = asked_amount(controller, box->options);
    json_auto_t *amounts = asked ? NULL : load_amounts(box);
    return (uint64_t)dig_number(amounts, controller->option, (int64_t)asked);
}

json_t *limits_describe(const struct box *box)
{
    const char *profile = options_text(box->options, "profile", "standard");
    json_t *all = json_pack("{s:s, s:s}", "profile", profile, "network",
                            options_text(box->options, "network", "none"));
    uint64_t cpus = amount_in_force(&controllers[CONTROLLER_CPU], box);
    uint64_t page = (uint64_t)getpagesize();
    if (cpus)
        json_object_set_new(all, "cpus", json_real((double)cpus / 1000));
    put_count(all, "memory", amount_in_force(&controllers[CONTROLLER_MEMORY], box) / page * page);
    put_count(all, "pids", amount_in_force(&controllers[CONTROLLER_PIDS], box));
    return all;
}

static int enforce(const struct controller *controller, uint64_t amount, struct jail *jail,
                   const struct box *box, struct error *err)
{
    const struct hierarchy *in = hierarchy_enter(controller, jail, box, err);
    if (!in || controller_apply(controller, in->group, in->is_unified, amount, err) < 0)
        return -1;
    for_each_row (file, controller->shown) {
        if (!file->inside)
            break;
        cleanup_free char *path =
            xasprintf("%s/runs/%s", in->group, in->is_unified ? file->unified : file->legacy);
        cleanup_free char *inside = xasprintf(INSIDE_CGROUP "/%s", file->inside);
        if (jail_bind(jail, "--ro-bind", path, inside, err) < 0)
            return -1;
    }
    return 0;
}

int limits_enter(struct jail *jail, const struct box *box, struct error *err)
{
    /* A default depends on the group that this process is in, so all come before it moves. */
    uint64_t amounts[CONTROLLERS];
    for (int i = 0; i < CONTROLLERS; i++) {
        amounts[i] = asked_amount(&controllers[i], box->options);
        if (!amounts[i] && controllers[i].default_amount)
            amounts[i] = controllers[i].default_amount();
    }
    json_auto_t *enforced = json_object();
    for (int i = 0; i < CONTROLLERS; i++) {
        const char *option = controllers[i].option;
        /* A default is optional. So is the profile's limit on processes, which is an rlimit too. */
        if (amounts[i] && enforce(&controllers[i], amounts[i], jail, box, err) == 0)
            put_count(enforced, option, amounts[i]);
        else if (options_find(box->options, option))
            return error_set(err, EOPNOTSUPP, "%s cannot be enforced here: %s", option, err->text);
    }
    /* The log explains a start that fails, and systemd's refusal of a default is no such cause. */
    if (ftruncate(STDERR_FILENO, 0) < 0)
        return error_errno(err, "cannot empty %s/" BOX_LOG, box->path);
    /* From a cgroup namespace rooted at "helper", version 2 would let no run into "runs". */
    if (!has_entered_unified_hierarchy())
        jail_add(jail, "--unshare-cgroup-try");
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
    if (amount_in_force(pids, box) || !counts_processes_by_namespace())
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

static int change(const struct controller *controller, const struct box *box, uint64_t amount,
                  struct error *err)
{
    struct host_process supervisor;
    if (process_load(box, BOX_SUPERVISOR, &supervisor) < 0)
        return error_set(err, EHOSTDOWN, "it is not running");
    cleanup_free char *place = cgroup_of(supervisor.pid, controller->name);
    bool is_unified = !place;
    if (is_unified)
        place = cgroup_of(supervisor.pid, UNIFIED);
    cleanup_free char *group = place ? cgroup_holding(box, place) : NULL;
    if (!group && !is_unified && controller == &controllers[CONTROLLER_CPU] &&
        !(group = make_late_group(box, place, err)))
        return -1;
    /* A group that the supervisor is directly in is the one that a pause has made. */
    if (!group || streq(group, place))
        return error_set(err, EOPNOTSUPP,
                         "it was started with no cgroup for that, which needs root, or cgroup v2 "
                         "and a systemd user session; if it has those, stop it and start it again");
    cleanup_free char *helper = xasprintf("%s/helper", group);
    cleanup_free char *runs = xasprintf("%s/runs", group);
    if (access(helper, F_OK) < 0 && box_gather(box, controller->name, runs, err) < 0)
        return -1;
    return controller_apply(controller, group, is_unified, amount, err);
}

static bool differs(const struct controller *controller, const struct box *box,
                    const struct options *wanted)
{
    return asked_amount(controller, wanted) != asked_amount(controller, box->options);
}

int limits_change(const struct box *box, const struct options *wanted, struct error *err)
{
    for_each_row (controller, controllers) {
        if (!differs(controller, box, wanted) ||
            change(controller, box, asked_amount(controller, wanted), err) == 0)
            continue;
        for (const struct controller *done = controllers; done <= controller; done++)
            if (differs(done, box, wanted))
                change(done, box, amount_in_force(done, box), &(struct error){ 0 });
        return error_prefix(err, "cannot change %s", controller->option);
    }
    return 0;
}
