/* The provider's own control files. */
#include "providers/drivers/local/local.h"

#include <strings.h>

static int list_snapshots(struct job *job, struct error *err)
{
    cleanup_free char *provider_dir = provider_directory(provider_name(job->provider));
    if (job->words->count > 1 ||
        (job->words->count && strcasecmp(job->words->word[0], "list") != 0))
        return error_set(err, EINVAL, "write 'list', or nothing");
    return snapshots_list(provider_dir, &job->result, err);
}

static void local_list_snapshots(struct job *job)
{
    worker_start(job, list_snapshots, NULL);
}

static int delete_snapshots(struct job *job, struct error *err)
{
    cleanup_free char *provider_dir = provider_directory(provider_name(job->provider));
    int result = job->words->count ? 0 : error_set(err, EINVAL, "name a snapshot");
    for (size_t i = 0; i < job->words->count && result == 0; i++)
        result = snapshot_delete(provider_dir, job->words->word[i], err);
    return result;
}

static void local_delete_snapshots(struct job *job)
{
    worker_start(job, delete_snapshots, NULL);
}

/* Nothing lists a sandbox whose record was dropped, so nothing else can destroy it. */
static int erase_forgotten(struct job *job, struct error *err)
{
    const char *name = job->words->count == 1 ? job->words->word[0] : "";
    if (check_name("sandbox", name, err) < 0)
        return -1;
    if (sandbox_find(job->provider, name))
        return error_set(err, EINVAL, "%s has not been forgotten: use its ctl/destroy", name);
    cleanup_box struct box box = box_named(provider_name(job->provider), name, NULL);
    return box_lock(&box, err) < 0 ? -1 : box_erase(&box, err);
}

static void local_erase(struct job *job)
{
    worker_start(job, erase_forgotten, NULL);
}

const struct driver_verb local_verbs[] = {
    { "erase", "NAME: destroy a sandbox that has been forgotten", true, local_erase },
    { "snapshots", "[list]: then read each snapshot's name, source and time", true,
      local_list_snapshots },
    { "delete-snapshot", "NAME...: delete these snapshots", true, local_delete_snapshots },
    { 0 },
};
