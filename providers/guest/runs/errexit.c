/*
 * Under `set -e`, a shell goes on after `test -f absent && echo found`, though the status is 1. But
 * a persistent shell gets its script through `eval`, and an `eval` with that status does end it. So
 * a last line is added to such a script, which saves the status and succeeds.
 */
#include "common/text.h"
#include "providers/guest/runs/shell.h"

/* The blank line is for a script that ends in a comment. The braces hide it from `set -x`. */
#define SAVE_STATUS "\n\n{ " STATUS_VARIABLE "=$?; } 2>/dev/null"

static bool has_line(struct span text, struct span wanted, bool ignores_tabs)
{
    for (struct span line; text_next_line(&text, &line);) {
        while (ignores_tabs && line.len && *line.data == '\t')
            line = span_after(line, 1);
        if (line.len == wanted.len && memcmp(line.data, wanted.data, line.len) == 0)
            return true;
    }
    return false;
}

/* `after` follows a "<<". A shift or a quoted "<<" has no closing line either, and counts as open.
 */
static bool is_document_closed(const char *after, const char *end)
{
    cleanup_buf struct buf delimiter = { 0 };
    bool ignores_tabs = *after == '-';
    after += ignores_tabs;
    for (after += strspn(after, " \t"); *after && !strchr(" \t\n;&|<>()", *after); after++)
        if (!strchr("'\"\\", *after))
            buf_putc(&delimiter, *after);
    return delimiter.len && has_line((struct span){ after, (size_t)(end - after) },
                                     buf_span(&delimiter), ignores_tabs);
}

/* An added line would become part of an unfinished command or here-document, and change it. */
static bool may_be_unfinished(const char *script)
{
    enum {
        DOCUMENTS_MAX = 256 /* each is a search through the rest of the script */
    };
    struct span text = text_trim(span_of(script));
    const char *end = text.data + text.len;
    if (text.len < 2 || strchr("|\\", end[-1]) || (end[-1] == '&' && end[-2] == '&'))
        return true;
    int documents = 0;
    for (const char *at = script; (at = strstr(at, "<<"));) {
        size_t brackets = strspn(at, "<");
        at += brackets;
        if (brackets == 2 && (at >= end || ++documents > DOCUMENTS_MAX ||
                              !is_document_closed(at, script + strlen(script))))
            return true;
    }
    return false;
}

/* Only "&&" and "!" can leave a failure as the last status without having ended the shell. */
const char *errexit_guard(struct span script)
{
    cleanup_free char *text = xstrndup(script.data, script.len);
    bool needs_guard = strstr(text, "&&") || strchr(text, '!');
    return needs_guard && !may_be_unfinished(text) ? SAVE_STATUS : "";
}
