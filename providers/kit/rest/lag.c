/*
 * For a provider whose listings come from an index that lags. An old entry must not bring back a
 * deleted sandbox, which could displace a new one of its name, nor undo a start or a stop.
 */
#include "providers/kit/rest/internal.h"

enum {
    DELETIONS_REMEMBERED = 1024
};

void lag_note_deletion(const struct task *task)
{
    struct rest_server *server = rest_server(task->provider);
    if (!server->api->updated_at || !subject_id(task))
        return;
    if (!server->deleted_ids)
        server->deleted_ids = json_object();
    json_object_set_new(server->deleted_ids, subject_id(task), json_true());
    if (json_object_size(server->deleted_ids) > DELETIONS_REMEMBERED) {
        const char *oldest = json_object_iter_key(json_object_iter(server->deleted_ids));
        json_object_del(server->deleted_ids, oldest);
    }
}

bool lag_is_deleted(const struct task *task, const struct rest_record *record)
{
    return json_object_get(rest_server(task->provider)->deleted_ids, record->id) != NULL;
}

static int64_t updated_at(const struct rest_record *record, const struct sandbox *sandbox)
{
    const char *path = rest_server(sandbox_provider(sandbox))->api->updated_at;
    return path ? rest_time(record->json, path) : 0;
}

void lag_note_record(const struct rest_record *record, struct sandbox *sandbox)
{
    int64_t time = updated_at(record, sandbox);
    if (time)
        json_object_set_new(sandbox_memo(sandbox), "updated_at", json_integer(time));
}

bool lag_is_outdated(const struct rest_record *record, const struct sandbox *sandbox)
{
    int64_t time = updated_at(record, sandbox);
    return time && time < dig_number(sandbox_memo(sandbox), "updated_at", 0);
}
