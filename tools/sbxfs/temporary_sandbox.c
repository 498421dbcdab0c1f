#include "tools/sbxfs/temporary_sandbox.h"

#include "common/file.h"
#include "common/text.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/new_sandbox.h"

/* What our own run left behind goes with the sandbox, but the run of anyone else keeps it. */
static int destroy_if_unused(const struct temporary_sandbox *sandbox, struct error *err)
{
    const struct mount_place *place = sandbox->place;
    cleanup_free char *run = xasprintf("%s/runs/%s", place->path, sandbox->run);
    cleanup_free char *status = read_value(run, "status", err);
    control(run, "ctl/kill", "kill", NULL, err); /* if that fails, the destroy names the run */
    if (status && streq(status, "new"))
        rmdir(run);
    if (control(place->path, "ctl/destroy", "if-unused", NULL, err) == 0 || err->code == ENOENT)
        return 0;
    if (err->code != EBUSY || strstr(err->text, sandbox->run))
        return error_prefix(err, "%s may still exist", place->in_mount);
    say("%s, so --rm has left it: 'sbxfs rm %s' destroys it", err->text, place->in_mount);
    return 0;
}

static void clean_up(void *sandbox)
{
    destroy_if_unused(sandbox, &(struct error){ 0 });
}

static int create(struct temporary_sandbox *sandbox, struct span options, struct error *err)
{
    const struct mount_place *place = sandbox->place;
    if (access(place->path, F_OK) == 0)
        return error_set(err, EEXIST, "%s exists already", place->in_mount);
    if (cleaner_start(&sandbox->cleaner, clean_up, sandbox, err) < 0)
        return -1;
    int result = create_sandbox(place, options, err);
    /* A create that was interrupted or timed out may go on. */
    sandbox->is_ours = result == 0 || (err->code != EEXIST && err->code != EINVAL &&
                                       access(place->path, F_OK) == 0);
    if (!sandbox->is_ours)
        cleaner_dismiss(&sandbox->cleaner);
    return result;
}

int temporary_sandbox_begin(struct temporary_sandbox *sandbox, struct span options,
                            struct error *err)
{
    if (create(sandbox, options, err) == 0)
        return 0;
    if (err->code != EEXIST)
        return -1;
    if (options.len)
        return error_set(err, EEXIST, "%s exists already, so -o cannot apply: choose another name",
                         sandbox->place->in_mount);
    return 0;
}

int temporary_sandbox_end(struct temporary_sandbox *sandbox, struct error *err)
{
    int result = sandbox->is_ours ? destroy_if_unused(sandbox, err) : 0;
    cleaner_dismiss(&sandbox->cleaner);
    return result;
}
