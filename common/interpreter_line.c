#include "common/interpreter_line.h"

#include "common/text.h"

static bool has_base_name(struct span path, const char *name)
{
    const char *slash = path.len ? memrchr(path.data, '/', path.len) : NULL;
    struct span base = slash ? span_after(path, (size_t)(slash + 1 - path.data)) : path;
    return base.len == strlen(name) && memcmp(base.data, name, base.len) == 0;
}

bool interpreter_line_is_plain(const struct interpreter_line *line, const char *name)
{
    if (has_base_name(line->program, "env"))
        return line->argument.len == strlen(name) && has_base_name(line->argument, name);
    return !line->argument.len && has_base_name(line->program, name);
}

bool interpreter_line_parse(struct span script, struct interpreter_line *line)
{
    struct span first;
    if (script.len < 2 || memcmp(script.data, "#!", 2) != 0 || !text_next_line(&script, &first))
        return false;
    first = text_trim(span_after(first, 2));
    size_t len = 0;
    while (len < first.len && first.data[len] != ' ' && first.data[len] != '\t')
        len++;
    *line = (struct interpreter_line){ { first.data, len }, text_trim(span_after(first, len)) };
    const struct span usual = span_of("/bin/sh");
    return len && !(first.len == usual.len && memcmp(first.data, usual.data, usual.len) == 0);
}
