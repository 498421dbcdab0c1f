#include "providers/drivers/command/via.h"

#include "providers/io/child.h"

enum {
    SSH_FAILED = 255
};

int via_check(const char *via, struct error *err)
{
    cleanup_words struct words words = { 0 };
    if (words_split(span_of(via), &words, err) < 0)
        return error_prefix(err, "via");
    if (words.count == 0 || !*words.word[0])
        return error_set(err, EINVAL,
                         "give via=, a command that starts a shell, such as via=\"ssh HOST sh\"");
    return 0;
}

void via_pin(struct sandbox *sandbox)
{
    json_object_set_new(sandbox_memo(sandbox), "path", json_string(getenv("PATH")));
    json_object_set_new(sandbox_memo(sandbox), "home", json_string(getenv("HOME")));
}

static void explain(const struct child_result *result, struct error *why)
{
    if (result->status == SSH_FAILED && strstr(result->said, "Permission denied ("))
        why->code = EACCES;
}

/* Today's directories come last, for a program that has since moved. */
static char *search_path(const char *pinned)
{
    const char *current = getenv("PATH");
    if (!pinned)
        return NULL;
    return current && !streq(current, pinned) ? xasprintf("PATH=%s:%s", pinned, current)
                                              : xasprintf("PATH=%s", pinned);
}

struct stream *via_open(const struct sandbox *sandbox)
{
    cleanup_words struct words words = { 0 };
    struct error err;
    words_split(span_of(options_text(sandbox_options(sandbox), "via", "")), &words, &err);
    if (words.count == 0) /* a damaged record */
        words_add(&words, "");
    const char *home = json_string_value(json_object_get(sandbox_memo(sandbox), "home"));
    if (!home || access(home, X_OK) < 0)
        home = "/";
    if (after_prefix(words.word[0], "~/"))
        words.word[0][0] = '.';
    cleanup_free char *path =
        search_path(json_string_value(json_object_get(sandbox_memo(sandbox), "path")));
    return child_stream(&(struct child_spec){
        .argv = words.word, .env = (char *[]){ path, NULL }, .dir = home, .explain = explain });
}
