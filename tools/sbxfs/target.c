#include "tools/sbxfs/target.h"

#include "tools/sbxfs/command.h"
#include "tools/sbxfs/survey.h"

#include <fnmatch.h>

void place_keep_parts(struct mount_place *place, int count)
{
    char *at = place->path + (place->in_mount - place->path);
    for (; *at && (*at != '/' || --count > 0); at++)
        continue;
    *at = '\0';
}

static bool is_at_or_below(const struct mount_place *place, const char *pattern)
{
    return fnmatch(pattern, place->in_mount, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

int find_sandbox_around(const char *name, struct mount_place *sandbox, struct error *err)
{
    if (find_place(name, sandbox, err) < 0)
        return -1;
    if (!is_at_or_below(sandbox, "*/*/*"))
        return check_sandbox(name, sandbox, err);
    if (access(sandbox->path, F_OK) < 0)
        return error_set(err, ENOENT, "there is no %s", sandbox->in_mount);
    place_keep_parts(sandbox, 2);
    cleanup_free char *path = xstrdup(sandbox->path);
    return find_sandbox(path, sandbox, err);
}

int find_run_or_sandbox(const char *name, struct mount_place *place, struct error *err)
{
    if (find_place(name, place, err) < 0)
        return -1;
    if (!is_at_or_below(place, "*/*/runs/*"))
        return find_sandbox_around(name, place, err);
    place_keep_parts(place, 4);
    if (access(place->path, F_OK) < 0 && errno == ENOENT)
        return error_set(err, ENOENT, "there is no run %s", place->in_mount);
    return 1;
}

/* `last` is followed once, since it may move. */
int find_run(const char *name, struct mount_place *run, struct error *err)
{
    int is_run = find_run_or_sandbox(name, run, err);
    if (is_run != 0)
        return MIN(is_run, 0);
    cleanup_free char *sandbox = xstrdup(run->in_mount);
    cleanup_free char *last = xasprintf("%s/runs/last", run->path);
    if (find_place(last, run, err) < 0)
        return -1;
    return access(run->path, F_OK) < 0 ? error_set(err, ENOENT, "nothing has run in %s", sandbox)
                                       : 0;
}

void labels_add(struct words *labels, const char *word)
{
    const char *label = after_prefix(word, "label.") ?: word;
    if (*label == '=' || !strchr(label, '='))
        usage_error("'%s' is not a label: write KEY=VALUE", word);
    words_add(labels, label);
}

bool labels_match(const struct words *labels, const json_t *info)
{
    for (size_t i = 0; i < labels->count; i++) {
        const char *label = labels->word[i], *wanted = strchr(label, '=') + 1;
        cleanup_free char *key = xstrndup(label, (size_t)(wanted - 1 - label));
        const char *value =
            json_string_value(json_object_get(json_object_get(info, "labels"), key));
        if (!value || !streq(value, wanted))
            return false;
    }
    return true;
}

int find_labelled(const struct words *labels, struct words *paths, struct error *err)
{
    struct mount_line mount;
    cleanup_survey struct survey survey = { 0 };
    if (mount_find(NULL, &mount, err) < 0 || survey_take(mount.path, &survey, err) < 0)
        return -1;
    size_t i;
    json_t *each;
    json_array_foreach (survey.sandboxes, i, each) {
        cleanup_free char *path = xasprintf("%s/%s", mount.path, dig_text(each, "sandbox"));
        if (labels_match(labels, each))
            words_add(paths, path);
    }
    json_array_foreach (survey.providers, i, each)
        if (provider_trouble(each, err))
            return -1;
    return 0;
}
