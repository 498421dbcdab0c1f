/* The option, and the list of what it found, which is kept with the sandbox. */
#include "providers/drivers/local/toolchains.h"

#include "common/protocol.h"

#include <strings.h>

/* NULL stands for none. */
static const char *normal_form(const char *text)
{
    return strcasecmp(text, "none") == 0 ? NULL : strcasecmp(text, "host") == 0 ? "host" : text;
}

static const char *asked_tools(const struct options *options)
{
    return normal_form(options_text(options, "tools", "none"));
}

/* The subcommands write their caller's PATH in place of "host", so that word matches any list. */
bool toolchains_match(const struct options *options, const char *wanted)
{
    const char *has = asked_tools(options);
    if (!(wanted = normal_form(wanted)) || !has)
        return has == wanted;
    return streq(has, wanted) || streq(has, "host") || streq(wanted, "host");
}

static int refuse_image(struct error *err)
{
    return error_set(err, EINVAL,
                     "tools: the host's toolchains need the host's libraries, which an image "
                     "replaces: leave one of the two out, or write tools=none");
}

int toolchains_check(const struct options *options, struct error *err)
{
    const char *asked = asked_tools(options);
    if (!asked)
        return 0;
    if (options_find(options, "image"))
        return refuse_image(err);
    cleanup_free char *copy = xstrdup(asked);
    for (char *rest = streq(asked, "host") ? NULL : copy, *dir; (dir = strsep(&rest, ":"));)
        if (!*asked || (*dir && *dir != '/' && !after_prefix(dir, "~/")))
            return error_set(err, EINVAL,
                             "tools: write host, none, or absolute paths with ':' between them, "
                             "not '%.200s'",
                             dir);
    return 0;
}

void toolchains_add(struct toolchains *all, enum tool_kind kind, const char *path,
                    const char *value)
{
    for (size_t i = 0; i < all->count; i++) {
        if (!streq(all->tool[i].path, path))
            continue;
        if (kind == TOOL_INSTALLATION)
            all->tool[i].kind = kind;
        return;
    }
    all->tool = xrealloc(all->tool, (all->count + 1) * sizeof *all->tool);
    all->tool[all->count++] = (struct tool){ kind, xstrdup(path), xstrdup(value) };
}

bool toolchains_cover(const struct toolchains *all, const char *path)
{
    for_each_tool (tool, all) {
        if (tool->kind == TOOL_VARIABLE || streq(tool->path, path) || !is_within(path, tool->path))
            continue;
        /* A directory of programs is shown without its subdirectories. */
        bool is_entry = !strchr(path + strlen(tool->path) + 1, '/');
        struct stat st;
        if (tool->kind != TOOL_PROGRAMS ||
            (is_entry && lstat(path, &st) == 0 && !S_ISDIR(st.st_mode)))
            return true;
    }
    return false;
}

/* The file is a list: the option's value, and then the kind, path and value of each. */
static int save(const struct box *box, const char *asked, const struct toolchains *all)
{
    cleanup_buf struct buf list = { 0 };
    list_add(&list, asked);
    for_each_tool (tool, all) {
        list_add(&list, (char[]){ (char)tool->kind, '\0' });
        list_add(&list, tool->path);
        list_add(&list, tool->value);
    }
    return replace_file(box->dir, BOX_TOOLS, buf_span(&list), 0600);
}

int toolchains_load(const struct box *box, struct toolchains *all, struct error *err)
{
    const char *asked = asked_tools(box->options);
    if (!asked)
        return 0;
    if (box_has(box, BOX_IMAGE))
        return refuse_image(err);
    cleanup_buf struct buf saved = { 0 };
    read_file(box->dir, BOX_TOOLS, 64 * MIB, &saved);
    struct span rest = buf_span(&saved);
    const char *found_for = list_next(&rest), *kind, *path, *value;
    if (found_for && streq(found_for, asked)) {
        while ((kind = list_next(&rest)) && (path = list_next(&rest)) && (value = list_next(&rest)))
            toolchains_add(all, (enum tool_kind)kind[0], path, value);
        return 0;
    }
    toolchains_find(streq(asked, "host") ? getenv("PATH") ?: "" : asked, all);
    return save(box, asked, all) < 0 ? error_errno(err, "cannot write %s/" BOX_TOOLS, box->path)
                                     : 0;
}
