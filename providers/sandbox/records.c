/* A sandbox's record: what the next mount needs to take it up. */
#include "providers/sandbox/records.h"
#include "common/file.h"
#include "common/log.h"
#include "journal/state.h"
#include "journal/step.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/options.h"
#include "providers/sandbox/part.h"

#include <stdio.h>

enum {
    SYNC_DELAY_MS = 250
};

static const char *const intent_names[] = {
    [INTENT_NONE] = "none",
    [INTENT_CREATE] = "create",
    [INTENT_DESTROY] = "destroy",
};

char *sandbox_record_dir(const struct provider *provider, const char *name)
{
    return xasprintf("records/%s/%s", provider->name, name);
}

static json_t *options_record(const struct options *options)
{
    json_t *list = json_array();
    for_each_option (option, options) {
        if (option->def->traits & OPTION_SECRET)
            continue;
        cleanup_free char *word = xasprintf("%s=%s", option->key, option->text);
        json_array_append_new(list, json_from_bytes(span_of(word)));
    }
    return list;
}

/* A record is what keeps a paid sandbox from being orphaned, so it must survive a power cut. */
static struct {
    struct timer delay;
    struct words waiting, syncing;
    uv_work_t work;
} durable;

static void sync_paths(uv_work_t *work)
{
    for (size_t i = 0; i < durable.syncing.count; i++) {
        cleanup_close int fd = openat(state_dir(), durable.syncing.word[i], O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            fsync(fd);
    }
}

static void on_synced(uv_work_t *work, int status)
{
    words_free(&durable.syncing);
}

static void begin_syncing(struct timer *timer)
{
    if (durable.syncing.count) {
        timer_start(timer, SYNC_DELAY_MS, begin_syncing);
        return;
    }
    durable.syncing = durable.waiting;
    durable.waiting = (struct words){ 0 };
    uv_queue_work(uv_default_loop(), &durable.work, sync_paths, on_synced);
}

static void sync_soon(const char *path)
{
    if (word_index(path, (const char *const *)durable.waiting.word, durable.waiting.count) < 0)
        words_add(&durable.waiting, path);
    if (!durable.delay.handle)
        timer_start(&durable.delay, SYNC_DELAY_MS, begin_syncing);
}

int sandbox_save(struct sandbox *sandbox, struct error *err)
{
    if (!sandbox->is_listed)
        return 0;
    cleanup_free char *dir = sandbox_record_dir(sandbox->provider, sandbox->name);
    cleanup_free char *runs = xasprintf("%s/runs", dir);
    cleanup_free char *path = xasprintf("%s/sandbox.json", dir);
    if (!sandbox_journal(sandbox, err))
        return -1;
    if (!sandbox->is_recorded && make_dirs(state_dir(), runs, 0700) < 0)
        return error_errno(err, "cannot make %s/%s", state_path(), runs);

    cleanup_json json_t *facts = json_copy(sandbox->facts);
    json_object_del(facts, "provider"); /* large, and asked for again at each mount */
    json_t *record =
        json_pack("{s:s, s:o, s:s?, s:s, s:s, s:s?, s:I, s:I, s:o, s:o?, s:O?, s:O?, s:O?, s:b}",
                  "driver", sandbox->provider->driver->name, "native_name",
                  json_from_bytes(span_of(sandbox->native_name)), "id", sandbox->id, "state",
                  sandbox_state_names[sandbox->state], "intent", intent_names[sandbox->intent],
                  "reason", sandbox->reason.code ? sandbox->reason.text : NULL, "created_at",
                  (json_int_t)sandbox->created_at, "observed_at", (json_int_t)sandbox->observed_at,
                  "options", options_record(&sandbox->options), "workspace",
                  sandbox->workspace ? json_from_bytes(span_of(sandbox->workspace)) : NULL, "memo",
                  sandbox->memo, "facts", facts, "isolation", sandbox->isolation,
                  "provider_enforces_ttl", sandbox->provider_enforces_ttl);
    if (!record)
        return error_set(err, EREMOTEIO, "the provider's id for %s is not text", sandbox->path);
    json_object_set_new(record, "state_dir",
                        json_from_bytes(span_of(sandbox->original_state ?: state_path())));
    if (sandbox->home)
        json_object_set_new(record, "home", json_from_bytes(span_of(sandbox->home)));
    json_object_set_new(record, "create_is_sent", json_boolean(sandbox->is_create_sent));
    tell_parts(save, sandbox, record);
    record_write(path, record);
    if (step_commit(err) < 0)
        return -1;
    sandbox->is_recorded = true;
    sync_soon(path);
    sync_soon(dir);
    return 0;
}

void sandbox_keep(struct sandbox *sandbox)
{
    struct error err;
    if (sandbox_save(sandbox, &err) < 0)
        sandbox_set_error(sandbox, &err);
}

void report_damaged_record(const char *path, struct error *why)
{
    record_set_aside(path, why);
    mount_error = *why;
    log_line("%s", why->text);
    event_of_mount("record.damaged", json_pack("{s:s}", "reason", why->text));
}

/* An option that the driver no longer knows must not cost the sandbox its record. */
static void load_options(struct sandbox *sandbox, const json_t *saved)
{
    size_t i;
    json_t *each;
    json_array_foreach (saved, i, each) {
        cleanup_buf struct buf word = { 0 };
        struct error err;
        json_to_bytes(each, &word);
        if (sandbox_options_parse(sandbox->provider, (char *[]){ buf_string(&word), NULL },
                                  &sandbox->options, &err) < 0)
            sandbox_set_error(sandbox, &err);
    }
}

/*
 * A state directory that was moved or restored takes its sandboxes along. A copy whose original
 * still has them does not. Gives whether the record names the right directory already.
 */
static bool load_state_dir(struct sandbox *sandbox, const json_t *record, const char *path)
{
    cleanup_buf struct buf dir = { 0 };
    json_to_bytes(dig(record, "state_dir"), &dir);
    if (sandbox->provider->driver->is_on_this_host || streq(buf_string(&dir), state_path()))
        return true;
    cleanup_free char *theirs = xasprintf("%s/%s", buf_string(&dir), path);
    if (dir.len && state_is_copy_of(buf_string(&dir)) && access(theirs, F_OK) == 0)
        sandbox->original_state = xstrdup(buf_string(&dir));
    return sandbox->original_state != NULL;
}

static void load_home(struct sandbox *sandbox, const json_t *record)
{
    const char *memo_key = sandbox->provider->driver->home_memo_key;
    cleanup_buf struct buf home = { 0 };
    json_to_bytes(dig(record, "home"), &home);
    if (home.len)
        set_string(&sandbox->home, buf_string(&home));
    else if (memo_key)
        set_string(&sandbox->home, dig_text_or(sandbox->memo, memo_key, NULL));
}

static void fill(struct sandbox *sandbox, const json_t *record)
{
    cleanup_buf struct buf workspace = { 0 };
    json_to_bytes(json_object_get(record, "workspace"), &workspace);
    set_string(&sandbox->workspace, workspace.len ? buf_string(&workspace) : NULL);
    set_string(&sandbox->id, dig_text_or(record, "id", NULL));
    if (dig_text_or(record, "reason", NULL))
        error_format(&sandbox->reason, EIO, "%s", dig_text(record, "reason"));
    sandbox->created_at = dig_number(record, "created_at", 0);
    sandbox->observed_at = dig_number(record, "observed_at", 0);
    sandbox->provider_enforces_ttl = json_is_true(json_object_get(record, "provider_enforces_ttl"));
    json_object_update(sandbox->memo, json_object_get(record, "memo"));
    json_object_update(sandbox->facts, json_object_get(record, "facts"));
    sandbox->isolation = json_incref(json_object_get(record, "isolation"));
    /* A record that does not say may be of a create that was sent. */
    sandbox->is_create_sent =
        sandbox->intent != INTENT_NONE && !json_is_false(dig(record, "create_is_sent"));
    load_home(sandbox, record);
    load_options(sandbox, json_object_get(record, "options"));
}

static int load(struct provider *provider, const char *name, const char *dir, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/sandbox.json", dir);
    cleanup_json json_t *record = record_read(path, err);
    if (!record && err->code == ENOENT) /* a crash came before the intent, so nothing was made */
        return journal_discard(dir, err);
    if (!record)
        return -1;
    int state = word_index(dig_text(record, "state"), sandbox_state_names, SB_STATES);
    int intent = word_index(dig_text(record, "intent"), intent_names, ARRAY_LEN(intent_names));
    cleanup_buf struct buf native_name = { 0 };
    json_to_bytes(json_object_get(record, "native_name"), &native_name);
    if (state < 0 || intent < 0 || !native_name.len)
        return error_set(err, EINVAL, "it is damaged: its name, state or intent is missing");
    const char *driver = dig_text(record, "driver");
    if (!streq(driver, provider->driver->name)) {
        provider_set_error(provider,
                           ERROR(EINVAL, "%s/%s is not listed, since the driver %s made it",
                                 provider->name, name, driver));
        return 0;
    }

    struct sandbox *sandbox = sandbox_add(provider, name, buf_string(&native_name), state);
    sandbox->is_recorded = true;
    sandbox->intent = intent;
    fill(sandbox, record);
    bool is_current = load_state_dir(sandbox, record, path);
    sandbox->announced = sandbox_status(sandbox);
    if (!sandbox_journal(sandbox, err))
        sandbox_set_error(sandbox, err);
    tell_parts(load, sandbox, record);
    if (!is_current)
        sandbox_keep(sandbox);
    return 0;
}

void sandboxes_load(struct provider *provider)
{
    cleanup_free char *top = xasprintf("records/%s", provider->name);
    cleanup_dir DIR *entries = open_dir(state_dir(), top);
    for (struct dirent *entry; entries && (entry = next_entry(entries));) {
        cleanup_free char *dir = sandbox_record_dir(provider, entry->d_name);
        struct error err;
        if (load(provider, entry->d_name, dir, &err) < 0)
            report_damaged_record(dir, &err);
    }
}
