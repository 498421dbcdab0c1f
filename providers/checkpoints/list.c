/* The list of a sandbox's checkpoints, in memory and in its record. */
#include "providers/checkpoints/internal.h"
#include "providers/sandbox/records.h"

#include <inttypes.h>

struct checkpoints *checkpoints_of(struct sandbox *sandbox)
{
    if (!sandbox->checkpoints) {
        sandbox->checkpoints = NEW(struct checkpoints);
        sandbox->checkpoints->sandbox = sandbox;
    }
    return sandbox->checkpoints;
}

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
        HASH_COUNT(*list) >= LISTED_MAX)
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

void list_replace(struct checkpoints *checkpoints, struct span lines)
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

void list_set(struct sandbox *sandbox, const char *name, bool exists)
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
    sandbox_keep(sandbox);
}

void list_free(struct checkpoints *checkpoints)
{
    free_list(&checkpoints->list);
}
