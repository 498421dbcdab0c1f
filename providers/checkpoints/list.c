/* The list of a sandbox's checkpoints, kept in step with the helper's. */
#include "providers/checkpoints/internal.h"
#include "providers/sandbox/records.h"

#include <inttypes.h>

enum {
    REFRESH_DELAY_MS = 20 /* bounds how often a helper can make the daemon ask */
};

const struct listed_checkpoint *checkpoints_first(const struct sandbox *sandbox)
{
    return sandbox->checkpoints ? sandbox->checkpoints->list : NULL;
}

static struct listed_checkpoint *find_in(const struct listed_checkpoint *list, const char *name)
{
    struct listed_checkpoint *found;
    HASH_FIND_STR(list, name, found);
    return found;
}

const struct listed_checkpoint *checkpoint_find(const struct sandbox *sandbox, const char *name)
{
    return find_in(checkpoints_first(sandbox), name);
}

bool checkpoint_exists(const struct sandbox *sandbox, const char *name)
{
    return checkpoint_find(sandbox, name) != NULL;
}

/* The helper and the record both give "NAME" or "NAME TIME TOKEN". Anything else is left out. */
static void add_line(struct listed_checkpoint **list, const char *line)
{
    char *rest = strchrnul(line, ' ');
    cleanup_free char *name = xstrndup(line, (size_t)(rest - line));
    if (check_checkpoint_name(name, &(struct error){ 0 }) < 0 || find_in(*list, name) ||
        HASH_COUNT(*list) >= 2 * CHECKPOINTS_MAX)
        return;
    struct listed_checkpoint checkpoint = { .made_at = strtoll(rest, &rest, 10) };
    checkpoint.run_token = strtoull(rest, &rest, 10);
    if (*rest)
        return;
    struct listed_checkpoint *added = NEW(struct listed_checkpoint);
    *added = checkpoint;
    added->name = steal(&name);
    HASH_ADD_KEYPTR(hh, *list, added->name, strlen(added->name), added);
}

static void free_list(struct listed_checkpoint **list)
{
    struct listed_checkpoint *each = *list;
    HASH_CLEAR(hh, *list);
    for (struct listed_checkpoint *next; each; each = next) {
        next = each->hh.next;
        free(each->name);
        free(each);
    }
}

void list_load(struct sandbox *sandbox, const json_t *record)
{
    size_t i;
    json_t *line;
    json_array_foreach (dig(record, "checkpoints"), i, line)
        add_line(&checkpoints_of(sandbox)->list, dig_text(line, ""));
}

void list_save(const struct sandbox *sandbox, json_t *record)
{
    json_t *lines = json_array();
    for (const struct listed_checkpoint *each = checkpoints_first(sandbox); each;
         each = each->hh.next)
        json_array_append_new(lines, json_sprintf("%s %" PRId64 " %" PRIu64, each->name,
                                                  each->made_at, each->run_token));
    json_object_set_new(record, "checkpoints", lines);
}

static void take_list(struct checkpoints *checkpoints, struct span lines)
{
    struct listed_checkpoint *old = steal(&checkpoints->list);
    for (const char *line; (line = list_next(&lines));)
        add_line(&checkpoints->list, line);
    bool is_news = HASH_COUNT(old) != HASH_COUNT(checkpoints->list);
    for (const struct listed_checkpoint *was = old; was; was = was->hh.next) {
        const struct listed_checkpoint *is = find_in(checkpoints->list, was->name);
        if (is && is->made_at == was->made_at)
            continue;
        is_news = true;
        if (checkpoints->dropped)
            checkpoints->dropped(checkpoints->sandbox, was->name);
    }
    free_list(&old);
    if (is_news && checkpoints->sandbox->state != SB_CREATING)
        sandbox_keep(checkpoints->sandbox);
}

static void note_change(struct checkpoints *checkpoints)
{
    checkpoints->is_current = false;
    checkpoints->has_changed_since_asked = true;
}

void list_note(struct sandbox *sandbox, const char *name, bool exists)
{
    struct checkpoints *checkpoints = checkpoints_of(sandbox);
    struct listed_checkpoint *old = find_in(checkpoints->list, name);
    if (old) {
        HASH_DEL(checkpoints->list, old);
        free(old->name);
        free(old);
    }
    if (old && checkpoints->dropped)
        checkpoints->dropped(sandbox, name);
    if (exists)
        add_line(&checkpoints->list, name);
    note_change(checkpoints);
    if (checkpoints->is_asking) /* the answer that is on its way may be older than this */
        checkpoints_refresh(sandbox, op_then(NULL, NULL));
    sandbox_keep(sandbox);
}

/* Asking. One call is in flight at a time, and whoever comes meanwhile waits for the next. */

static void ask(struct checkpoints *checkpoints);

static void on_listed(void *context, const struct error *err, struct span result)
{
    struct checkpoints *checkpoints = context;
    struct sandbox *sandbox = checkpoints->sandbox;
    if (!err && sandbox->is_listed)
        take_list(checkpoints, result);
    checkpoints->is_current = !err && checkpoints->watch && !checkpoints->has_changed_since_asked;
    op_finish_all(&checkpoints->askers, err);
    checkpoints->is_asking = false;
    if (checkpoints->next_askers)
        ask(checkpoints);
    sandbox_unref(sandbox);
}

static void ask(struct checkpoints *checkpoints)
{
    cleanup_buf struct buf args = { 0 };
    put_string(&args, "");
    put_u8(&args, true);
    checkpoints->askers = steal(&checkpoints->next_askers);
    checkpoints->is_asking = true;
    checkpoints->has_changed_since_asked = false;
    timer_stop(&checkpoints->refresh);
    if (checkpoints->owes_credit)
        channel_consumed(checkpoints->watch, 1);
    checkpoints->owes_credit = false;
    link_call(sandbox_ref(checkpoints->sandbox)->link, SERVICE_CHECKPOINTS, buf_span(&args),
              op_then(on_listed, checkpoints));
}

void checkpoints_refresh(struct sandbox *sandbox, struct op *op)
{
    struct checkpoints *checkpoints = checkpoints_of(sandbox);
    op_wait(&checkpoints->next_askers, op);
    if (!checkpoints->is_asking)
        ask(checkpoints);
}

/* Watching. It begins with the first look at a checkpoint, and is renewed in each session. */

static void on_refresh_due(struct timer *timer)
{
    checkpoints_refresh(container_of(timer, struct checkpoints, refresh)->sandbox,
                        op_then(NULL, NULL));
}

static void on_change(struct channel *channel, struct span bytes)
{
    struct checkpoints *checkpoints = channel->owner;
    checkpoints->owes_credit = true;
    note_change(checkpoints);
    timer_start(&checkpoints->refresh, REFRESH_DELAY_MS, on_refresh_due);
}

static void forget_watch(struct checkpoints *checkpoints)
{
    checkpoints->watch = NULL;
    checkpoints->owes_credit = false;
    note_change(checkpoints);
    timer_stop(&checkpoints->refresh);
}

static void on_watch_closed(struct channel *channel, const struct error *err, struct span result)
{
    forget_watch(channel->owner);
}

/* Gives whether it was not open before. */
static bool open_watch(struct checkpoints *checkpoints)
{
    static const struct channel_ops ops = { 1, on_change, .closed = on_watch_closed };
    if (checkpoints->watch || checkpoints->is_opening_watch)
        return false;
    checkpoints->is_opening_watch = true; /* a new session calls list_watch_again from within */
    checkpoints->watch = link_open(checkpoints->sandbox->link, SERVICE_WATCH_CHECKPOINTS, NO_BYTES,
                                   &ops, checkpoints, &(struct error){ 0 });
    checkpoints->is_opening_watch = false;
    note_change(checkpoints);
    return checkpoints->watch != NULL;
}

void list_watch_again(struct sandbox *sandbox)
{
    struct checkpoints *checkpoints = sandbox->checkpoints;
    if (checkpoints && checkpoints->dropped && link_is_up(sandbox->link) && open_watch(checkpoints))
        timer_start(&checkpoints->refresh, 0, on_refresh_due);
}

void checkpoint_confirm(struct sandbox *sandbox, const char *name, checkpoint_dropped_fn *dropped,
                        struct op *op)
{
    struct checkpoints *checkpoints = checkpoints_of(sandbox);
    bool is_known = checkpoint_exists(sandbox, name);
    checkpoints->dropped = dropped;
    if (check_checkpoint_name(name, &(struct error){ 0 }) < 0 ||
        (is_known && (checkpoints->is_current || !link_is_up(sandbox->link)))) {
        op_finish(op, NULL);
        return;
    }
    open_watch(checkpoints);
    checkpoints_refresh(sandbox, op);
}

void list_close(struct checkpoints *checkpoints)
{
    if (checkpoints->watch)
        channel_close(checkpoints->watch, ERROR(ECANCELED, "the mount has let go"), NO_BYTES);
    forget_watch(checkpoints);
    checkpoints->dropped = NULL;
}

void list_free(struct checkpoints *checkpoints)
{
    free_list(&checkpoints->list);
}
