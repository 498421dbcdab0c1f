/* For each role, what is shown and how it is restored. */
#include "common/git/parts.h"

#include <ctype.h>

enum {
    HASH_DIGITS = 40 /* of the shortest kind of object name */
};

bool starts_with(struct span text, const char *prefix)
{
    size_t len = strlen(prefix);
    return text.len >= len && memcmp(text.data, prefix, len) == 0;
}

bool is_word(struct span text, const char *word)
{
    return text.len == strlen(word) && starts_with(text, word);
}

struct span take_line(struct span *text)
{
    const char *end = memchr(text->data, '\n', text->len);
    struct span line = { text->data, end ? (size_t)(end + 1 - text->data) : text->len };
    *text = span_after(*text, line.len);
    return line;
}

bool is_listed_word(const char *list, struct span word)
{
    for (size_t len; (len = strcspn(list, " ")); list += len + (list[len] == ' '))
        if (len == word.len && memcmp(list, word.data, len) == 0)
            return true;
    return false;
}

static struct span take_while(struct span *text, int (*accepts)(int), bool wanted)
{
    struct span taken = { text->data, 0 };
    while (taken.len < text->len && !!accepts((unsigned char)text->data[taken.len]) == wanted)
        taken.len++;
    *text = span_after(*text, taken.len);
    return taken;
}

static struct span take_word(struct span *text)
{
    take_while(text, isspace, true);
    return take_while(text, isspace, false);
}

static bool starts_like_a_ref(struct span text)
{
    if (!starts_with(text, "ref:"))
        return take_while(&text, isxdigit, true).len >= HASH_DIGITS;
    text = span_after(text, strlen("ref:"));
    return starts_with(take_word(&text), "refs/");
}

/* An unknown command becomes one that git refuses, since skipping it would go unnoticed. */
static int show_todo(const struct git_place *place, struct span text, struct buf *out,
                     struct error *err)
{
    static const char harmless[] = "pick p revert edit e reword r fixup f squash s break b label l "
                                   "reset t merge m update-ref u noop drop d";
    while (text.len) {
        struct span line = take_line(&text);
        buf_add_span(out, take_while(&line, isspace, true));
        struct span rest = line, command = take_word(&rest);
        if (command.len && isalpha((unsigned char)*command.data) &&
            !is_listed_word(harmless, command))
            buf_puts(out, GIT_WITHHELD);
        buf_add_span(out, line);
    }
    return 0;
}

static int show_strategy(const struct git_place *place, struct span text, struct buf *out,
                         struct error *err)
{
    struct span rest = text, strategy = take_word(&rest);
    if (!is_listed_word("ort recursive resolve octopus ours subtree", strategy) ||
        take_word(&rest).len)
        return error_set(err, EACCES, "it names a merge strategy that is not git's own");
    buf_add_span(out, text);
    return 0;
}

static int show_apply_options(const struct git_place *place, struct span text, struct buf *out,
                              struct error *err)
{
    static const char harmless[] =
        "'-q' '-C0' '-C1' '-C2' '-p0' '-p1' '-p2' '--reject' '--ignore-whitespace' "
        "'--ignore-space-change' '--whitespace=nowarn' '--whitespace=warn' '--whitespace=fix' "
        "'--whitespace=error' '--whitespace=error-all'";
    for (struct span rest = text, word; (word = take_word(&rest)).len;)
        if (!is_listed_word(harmless, word))
            return error_set(err, EACCES, "it has options that could make git write elsewhere");
    buf_add_span(out, text);
    return 0;
}

/* The files of refs/remotes and of its log have this role too, and are the only ones to pass. */
static int show_remote(const struct git_place *place, struct span text, struct buf *out,
                       struct error *err)
{
    bool is_ref = !memmem(text.data, text.len, "..", 2) && !memmem(text.data, text.len, "::", 2) &&
                  !memmem(text.data, text.len, "://", 3);
    for (struct span rest = text; is_ref && rest.len;)
        is_ref = starts_like_a_ref(take_line(&rest));
    if (!is_ref)
        return error_set(err, EACCES, "it defines a remote outside the configuration");
    buf_add_span(out, text);
    return 0;
}

/* A mark comes first on its line, or straight after a section's header. */
static void remove_marks(const struct git_place *place, struct span text, struct buf *out)
{
    bool may_be_mark = true;
    while (text.len) {
        size_t skip = !may_be_mark                          ? 0
                      : starts_with(text, "#" GIT_WITHHELD) ? strlen("#" GIT_WITHHELD)
                      : starts_with(text, GIT_WITHHELD)     ? strlen(GIT_WITHHELD)
                                                            : 0;
        char byte = *text.data;
        if (!skip)
            buf_putc(out, byte);
        may_be_mark = byte == '\n' || byte == ']' || (may_be_mark && isspace((unsigned char)byte));
        text = span_after(text, skip ? skip : 1);
    }
}

static const struct filter {
    git_show_fn *show;
    git_restore_fn *restore; /* NULL if it is shown whole or not at all */
} filters[GIT_ROLES] = {
    [GIT_CONFIG] = { show_config, remove_marks },
    [GIT_GITFILE] = { show_gitfile, restore_pointers },
    [GIT_GITDIR] = { show_gitdir, restore_pointers },
    [GIT_COMMONDIR] = { show_commondir, restore_pointers },
    [GIT_ALTERNATES] = { show_alternates, restore_pointers },
    [GIT_TODO] = { show_todo, remove_marks },
    [GIT_INDEX] = { show_index },
    [GIT_STRATEGY] = { show_strategy },
    [GIT_APPLY_OPTIONS] = { show_apply_options },
    [GIT_REMOTE] = { show_remote },
};

bool git_is_filtered(enum git_role role)
{
    return filters[role].show != NULL;
}

bool git_is_rewritten(enum git_role role)
{
    return filters[role].restore != NULL;
}

int git_check_start(enum git_role role, struct span start, struct error *err)
{
    if (role == GIT_STRAY_HEAD && starts_like_a_ref(start))
        return error_set(
            err, EACCES,
            "it would make a repository of a directory whose name does not end in .git");
    /* Git follows such a file if the sandbox puts it in the place of a repository's directory. */
    if (role && role != GIT_GITFILE && starts_with(start, "gitdir:"))
        return error_set(err, EACCES, "it would lead git to another directory");
    return 0;
}

int git_show(enum git_role role, const struct git_place *place, struct span text, struct buf *out,
             struct error *err)
{
    if (git_check_start(role, text, err) < 0)
        return -1;
    if (filters[role].show && text.len)
        return filters[role].show(place, text, out, err);
    buf_add_span(out, text);
    return 0;
}

void git_restore(enum git_role role, const struct git_place *place, struct span text,
                 struct buf *out)
{
    if (filters[role].restore)
        filters[role].restore(place, text, out);
    else
        buf_add_span(out, text);
}

mode_t git_mode_shown(enum git_role role, mode_t mode)
{
    return role == GIT_HOOK && mode & 0111 ? (mode & ~0111) | S_ISVTX : mode;
}

mode_t git_mode_restored(enum git_role role, mode_t mode)
{
    return role == GIT_HOOK && mode & S_ISVTX ? (mode & ~S_ISVTX) | (mode & 0444) >> 2 : mode;
}
