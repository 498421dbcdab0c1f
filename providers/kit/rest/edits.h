/*
 * Options as edits of a provider's JSON record. An edit must change nothing where its option is in
 * force already. Then one function both makes the request and checks the provider's answer.
 */
#pragma once

#include "common/json.h"
#include "common/options.h"

typedef void edit_fn(json_t *record, const struct option_value *option);

/* A table of these ends with an empty row. */
struct edit {
    const char *key; /* as in the option's definition, such as "memory" or "label." */
    edit_fn *apply;
};

/* NULL for an option that the provider does not carry out. */
edit_fn *edit_for(const struct edit *edits, const struct option_value *option);
/* Whether the provider carries out any of the options. */
bool edits_concern(const struct edit *edits, const struct options *options);
void edits_apply(const struct edit *edits, json_t *record, const struct options *options);
/* The first of the options that the record does not show in force, or NULL. */
const struct option_value *edits_find_unmet(const struct edit *edits, const json_t *record,
                                            const struct options *options);

/* For writing edits. A path is as for dig(), and these make the objects on the way. */

/* Takes `value`. */
void edit_put(json_t *record, const char *path, const char *key, json_t *value);
/* The list at `path`, which is made if it is not there. */
json_t *edit_list(json_t *record, const char *path);

/* The index of the first item that has `text` at `path`, or else the size of the list. */
size_t array_index(const json_t *list, const char *path, const char *text);
/* That item, or NULL. */
json_t *array_find(const json_t *list, const char *path, const char *text);
/* These three are for lists of strings. The second adds one only if it is missing. */
bool array_has(const json_t *list, const char *text);
void array_add(json_t *list, const char *text);
void array_remove(json_t *list, const char *text);
/* A new list, of the words that commas and spaces separate in `text`. */
json_t *array_from_text(const char *text);
