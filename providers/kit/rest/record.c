/* Reading one of the provider's records, and telling the core what it says. */
#include "providers/kit/rest/internal.h"

enum {
    ID_MAX = 128
};

int64_t rest_time(const json_t *json, const char *path)
{
    int64_t ns;
    return parse_timestamp(dig_text(json, path), &ns, &(struct error){ 0 }) < 0 ? 0 : ns;
}

uint64_t rest_amount(const json_t *json, const char *path, uint64_t unit)
{
    int64_t count = dig_number(json, path, 0);
    return count > 0 && (uint64_t)count <= INT64_MAX / unit ? (uint64_t)count * unit : 0;
}

static struct rest_status meaning_of(const struct rest_api *api, const char *word)
{
    for (const struct rest_status *status = api->statuses; status->word; status++)
        if (streq(status->word, word))
            return *status;
    return (struct rest_status){ word, SB_CREATING, STATUS_IS_PASSING };
}

/* An id becomes a segment of a URL, and may become a part of a file's name in the sandbox. */
static bool is_usable_id(const char *id)
{
    return id && *id && *id != '.' && strlen(id) <= ID_MAX && !strchr(id, '/');
}

int rest_record_read(const struct rest_api *api, json_t *json, struct rest_record *record,
                     struct error *err)
{
    *record = (struct rest_record){ .name = "", .status = "", .json = json_incref(json) };
    api->read(record);
    record->meaning = meaning_of(api, record->status);
    if (!is_usable_id(record->id) || !*record->name)
        return error_set(err, EREMOTEIO, "%s answered, but did not describe a sandbox", api->name);
    return 0;
}

void rest_record_free(struct rest_record *record)
{
    free(record->id);
    free(record->detail);
    json_decref(record->json);
    *record = (struct rest_record){ 0 };
}

bool rest_record_is_ending(const struct rest_record *record)
{
    return record->meaning.state == SB_DESTROYING || record->meaning.state == SB_GONE;
}

bool rest_record_is_on_its_way(const struct rest_record *record)
{
    return record->meaning.traits & (STATUS_IS_PASSING | STATUS_IS_IN_TRANSIT);
}

char *rest_record_explain(const struct rest_api *api, const struct rest_record *record)
{
    const char *detail = record->detail ?: record->meaning.reason;
    return xasprintf("%s reports %.40s%s%.300s", api->name, record->status, detail ? ": " : "",
                     detail ?: "");
}

void rest_record_tell(const struct rest_record *record, struct sandbox *sandbox,
                      void (*tell)(struct sandbox *, const struct sandbox_report *))
{
    const struct rest_api *api = rest_server(sandbox_provider(sandbox))->api;
    cleanup_free char *reason = rest_record_explain(api, record);
    json_auto_t *shown = json_deep_copy(record->json);
    json_auto_t *labels = json_is_object(record->labels) ? json_deep_copy(record->labels) : NULL;
    json_object_del(labels, ATTEMPT_LABEL);
    json_object_del(labels, NAME_LABEL);
    struct sandbox_report report = {
        .state = record->meaning.state,
        .reason = record->meaning.state == SB_RUNNING ? NULL : reason,
        .is_passing = record->meaning.traits & STATUS_IS_PASSING,
        .is_in_transit = rest_record_is_on_its_way(record),
        .can_restart = record->meaning.traits & STATUS_CAN_RESTART,
        .labels = labels,
        .record = shown,
    };
    lag_note_record(record, sandbox);
    api->describe(sandbox, shown, &report);
    tell(sandbox, &report);
}
