#include "providers/kit/rest/edits.h"

edit_fn *edit_for(const struct edit *edits, const struct option_value *option)
{
    for (const struct edit *edit = edits; edit->key; edit++)
        if (streq(edit->key, option->def->key))
            return edit->apply;
    return NULL;
}

bool edits_concern(const struct edit *edits, const struct options *options)
{
    for_each_option (option, options)
        if (edit_for(edits, option))
            return true;
    return false;
}

void edits_apply(const struct edit *edits, json_t *record, const struct options *options)
{
    for_each_option (option, options)
        if (edit_for(edits, option))
            edit_for(edits, option)(record, option);
}

const struct option_value *edits_find_unmet(const struct edit *edits, const json_t *record,
                                            const struct options *options)
{
    for_each_option (option, options) {
        if (!edit_for(edits, option))
            continue;
        json_auto_t *edited = json_deep_copy(record);
        edit_for(edits, option)(edited, option);
        if (!json_equal(edited, record))
            return option;
    }
    return NULL;
}

/* What is at `path`. `make` gives a value to put there, if none of that type is there yet. */
static json_t *find_or_make(json_t *parent, const char *path, json_t *(*make)(void))
{
    const char *dot = strchr(path, '.');
    cleanup_free char *key = xstrndup(path, strcspn(path, "."));
    json_auto_t *fresh = dot ? json_object() : make();
    json_t *found = json_object_get(parent, key);
    if (!found || json_typeof(found) != json_typeof(fresh))
        json_object_set(parent, key, found = fresh);
    return dot ? find_or_make(found, dot + 1, make) : found;
}

void edit_put(json_t *record, const char *path, const char *key, json_t *value)
{
    json_object_set_new(*path ? find_or_make(record, path, json_object) : record, key, value);
}

json_t *edit_list(json_t *record, const char *path)
{
    return find_or_make(record, path, json_array);
}

size_t array_index(const json_t *list, const char *path, const char *text)
{
    size_t i = 0;
    while (i < json_array_size(list) && !streq(dig_text(json_array_get(list, i), path), text))
        i++;
    return i;
}

json_t *array_find(const json_t *list, const char *path, const char *text)
{
    return json_array_get(list, array_index(list, path, text));
}

bool array_has(const json_t *list, const char *text)
{
    return array_find(list, "", text) != NULL;
}

void array_add(json_t *list, const char *text)
{
    if (!array_has(list, text))
        json_array_append_new(list, json_string(text));
}

void array_remove(json_t *list, const char *text)
{
    json_array_remove(list, array_index(list, "", text));
}

json_t *array_from_text(const char *text)
{
    cleanup_free char *copy = xstrdup(text);
    json_t *list = json_array();
    for (char *rest = copy, *word; (word = strsep(&rest, ", \t"));)
        if (*word)
            json_array_append_new(list, json_string(word));
    return list;
}
