/* ctl/set of a sandbox's network and limits. */
#include "providers/drivers/local/limits.h"
#include "providers/drivers/local/local.h"

static bool changes_network(const struct job *job)
{
    const char *network = options_text(sandbox_options(job->sandbox), "network", "none");
    return !streq(options_text(job->changes, "network", network), network);
}

static int set_network(const struct box *box, const char *network, struct error *err)
{
    if (streq(network, "host") || box_option_is(box, "network", "host"))
        return error_set(err, EOPNOTSUPP,
                         "network cannot change to or from host while it runs: stop it first");
    if (network_down(box, err) < 0)
        return -1;
    return streq(network, "outbound") ? network_up(box, err) : 0;
}

static int set(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    cleanup_options struct options wanted = { 0 };
    options_merge(&wanted, box.options);
    options_merge(&wanted, job->changes);
    if (box_lock(&box, err) < 0 || limits_change(&box, box.options, &wanted, err) < 0)
        return -1;
    if (!changes_network(job) || !box_is_alive(&box) ||
        set_network(&box, options_text(&wanted, "network", "none"), err) == 0)
        return 0;
    limits_change(&box, &wanted, box.options, &(struct error){ 0 });
    return -1;
}

void local_set(struct job *job)
{
    struct error err;
    bool changes_limits = false;
    for_each_row (controller, controllers)
        changes_limits |= options_find(job->changes, controller->option) != NULL;
    if (limits_check(job->changes, &err) < 0)
        job_done(job, &err);
    else if (changes_limits || changes_network(job))
        worker_start(job, set, describe_sandbox);
    else
        job_done(job, NULL);
}
