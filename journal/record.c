#include "journal/record.h"

#include "common/file.h"
#include "journal/state.h"
#include "journal/step.h"

#include <inttypes.h>
#include <stdio.h>

#define RECORD_MAX (32 * MIB)

json_t *record_read(const char *path, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    if (read_file(state_dir(), path, RECORD_MAX, &text) < 0) {
        error_format_errno(err, "it cannot be read");
        return NULL;
    }
    json_error_t problem;
    cleanup_json json_t *record = json_loadb(buf_string(&text), text.len, 0, &problem);
    int64_t format = dig_number(record, "format", 0);
    if (!record)
        error_format(err, EINVAL, "it is damaged at byte %d", problem.position);
    else if (format < 1)
        error_format(err, EINVAL, "it is damaged: it has no format version");
    else if (format > STATE_FORMAT)
        error_format(err, ENOTSUP, "it has format %" PRId64 ", so it needs a newer sbxfs", format);
    else
        return steal(&record);
    return NULL;
}

void record_write(const char *path, json_t *record)
{
    json_object_set_new(record, "format", json_integer(STATE_FORMAT));
    buf_add_json(step_replace(path), record, false);
    json_decref(record);
}

void record_set_aside(const char *path, struct error *why)
{
    cleanup_free char *aside = xasprintf("damaged/%" PRId64 "/%s", realtime_ns(), path);
    cleanup_free char *parent = xstrndup(aside, (size_t)(strrchr(aside, '/') - aside));
    step_forget();
    bool moved = make_dirs(state_dir(), parent, 0700) == 0 &&
                 renameat(state_dir(), path, state_dir(), aside) == 0;
    error_format(why, why->code, "the record %s/%s was %s%s: %s", state_path(), path,
                 moved ? "set aside as " : "passed over", moved ? aside : "", why->text);
}
