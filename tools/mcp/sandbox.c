#include "tools/mcp/sandbox.h"

#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/new_sandbox.h"

#include <stdio.h>

static void clean_up(void *sandbox)
{
    served_end(sandbox, &(struct error){ 0 });
}

int served_begin(struct served_sandbox *sandbox, struct error *err)
{
    snprintf(sandbox->prefix, sizeof sandbox->prefix, "mcp-%08x-", (unsigned)random_id());
    return cleaner_start(&sandbox->cleaner, clean_up, sandbox, err);
}

void served_free(struct served_sandbox *sandbox)
{
    buf_free(&sandbox->options);
    cleaner_dismiss(&sandbox->cleaner);
}

static int make(struct served_sandbox *sandbox, struct error *err)
{
    /* The label tells the sandbox from one that someone else has made under the same name. */
    cleanup_free char *options =
        xasprintf("%s label.mcp=%sserver", buf_string(&sandbox->options), sandbox->prefix);
    if (create_sandbox(&sandbox->place, span_of(options), err) < 0) {
        error_format_prefix(err, "cannot make the sandbox that the server's arguments describe");
        say("%s", err->text);
        return -1;
    }
    sandbox->is_made = true;
    say("working in %s", sandbox->place.in_mount);
    /* `diff` compares with this checkpoint. A project has it already. */
    if (control(sandbox->place.path, "ctl/checkpoint", "base", NULL, err) < 0 &&
        err->code != EEXIST)
        say("there is no checkpoint 'base': %s", err->text);
    return 0;
}

int served_prepare(struct served_sandbox *sandbox, struct error *err)
{
    pthread_mutex_lock(&sandbox->lock);
    int result = sandbox->is_ours && !sandbox->is_made ? make(sandbox, err) : 0;
    pthread_mutex_unlock(&sandbox->lock);
    if (result == 0 && access(sandbox->place.path, F_OK) < 0)
        return errno == ENOENT
                   ? error_set(err, ENODEV, "the sandbox %s is gone", sandbox->place.in_mount)
                   : explain_failure(sandbox->place.path, "", err);
    return result;
}

static bool is_over(const char *run)
{
    cleanup_json json_t *info = read_json(run, "info", &(struct error){ 0 });
    return dig_number(info, "processes_left", -1) == 0;
}

/* `kind` is "shells" or "runs". A failure does not spare the others. */
static int kill_ours(const struct served_sandbox *sandbox, const char *kind, struct error *err)
{
    cleanup_free char *parent = xasprintf("%s/%s", sandbox->place.path, kind);
    cleanup_dir DIR *listing = opendir(parent);
    int result = 0;
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        cleanup_free char *dir = xasprintf("%s/%s", parent, entry->d_name);
        struct error failure;
        if (after_prefix(entry->d_name, sandbox->prefix) && !is_over(dir) &&
            control(dir, "ctl/kill", "kill", NULL, &failure) < 0 && failure.code != ENOENT &&
            failure.code != EHOSTDOWN)
            result = error_set(err, failure.code, "%s/%s may still be running: %s", kind,
                               entry->d_name, failure.text);
    }
    return result;
}

/* If that cannot be found out, there may be work to lose, so the answer is yes. */
static bool has_changes(const char *dir)
{
    cleanup_close int patch = open_in(dir, "diffs/base", O_RDONLY, &(struct error){ 0 });
    return patch < 0 || read(patch, &(char){ 0 }, 1) != 0;
}

int served_end(struct served_sandbox *sandbox, struct error *err)
{
    const char *dir = sandbox->place.path, *name = sandbox->place.in_mount;
    cleanup_json json_t *info = read_json(dir, "info", err);
    if (!info)
        return err->code == ENOENT ? 0 : -1;
    int killed = kill_ours(sandbox, "shells", err);
    if (kill_ours(sandbox, "runs", err) < 0 || killed < 0)
        return -1;
    if (!sandbox->is_ours || !after_prefix(dig_text(info, "labels.mcp"), sandbox->prefix))
        return 0;
    if (dig(info, "options.project") && has_changes(dir))
        say("%s is kept, with its changes: 'sbxfs diff %s' shows them, 'sbxfs apply %s' takes "
            "them, and 'sbxfs rm %s' destroys it",
            name, name, name, name);
    else if (control(dir, "ctl/destroy", "if-unused", NULL, err) < 0 && err->code != ENOENT)
        return error_prefix(err, "%s has not been destroyed", name);
    return 0;
}
