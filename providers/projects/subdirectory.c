#include "providers/projects/subdirectory.h"

#include "common/protocol.h"
#include "common/transfer/map.h"

/* What git log says of each commit. The last two lines are as git fast-import reads them. */
#define LOG_FORMAT "--format=%H %P%nauthor %an <%ae> %ad%ncommitter %cn <%ce> %cd%n%B"

static struct span word_at(const char *text)
{
    return (struct span){ text, strcspn(text, " \n") };
}

static void add_parents(struct buf *out, struct map *marks, const char *entry)
{
    const char *verb = "from";
    for (struct span id = word_at(entry); id.data[id.len] == ' ';) {
        id = word_at(id.data + id.len + 1);
        const struct span *mark = map_find(marks, id);
        if (mark) {
            buf_printf(out, "%s %s\n", verb, mark->data);
            verb = "merge";
        }
    }
}

/* `tree` is git cat-file's answer about the subdirectory: "tree ID", unless the commit lacks it. */
static void add_commit(struct buf *out, struct map **marks, size_t number, const char *branch,
                       const char *entry, struct span tree)
{
    const char *people = strchrnul(entry, '\n'), *message = people;
    for (int lines = 0; lines < 2 && *message; lines++)
        message = strchrnul(message + 1, '\n');
    message += *message != '\0';
    cleanup_free char *mark = xasprintf(":%zu", number);
    buf_printf(out, "reset %s\ncommit %s\nmark %s%.*sdata %zu\n%s\n", branch, branch, mark,
               (int)(message - people), people, strlen(message), message);
    add_parents(out, *marks, entry);
    if (after_prefix(tree.data, "tree "))
        buf_printf(out, "M 040000 %.*s \"\"\n\n", (int)tree.len - 5, tree.data + 5);
    else
        buf_puts(out, "deleteall\n\n");
    map_add(marks, word_at(entry), span_of(mark));
}

int rewrite_for_subdirectory(const struct checkout *checkout, struct git_call repository,
                             const char *branch, struct error *err)
{
    cleanup_buf struct buf log = { 0 };
    cleanup_buf struct buf asked = { 0 };
    cleanup_buf struct buf trees = { 0 };
    cleanup_buf struct buf import = { 0 };
    repository.output = &log;
    if (git_run(&repository,
                GIT_ARGS("--literal-pathspecs", "log", "-z", "--reverse", "--topo-order",
                         "--parents", "--date=raw", LOG_FORMAT, checkout->head, "--",
                         checkout->prefix),
                err) < 0)
        return -1;

    struct span rest = buf_span(&log);
    for (const char *entry; (entry = list_next(&rest));)
        buf_printf(&asked, "%.*s:%s\n", (int)word_at(entry).len, entry, checkout->prefix);
    repository.input = buf_span(&asked);
    repository.output = &trees;
    if (git_run(&repository, GIT_ARGS("cat-file", "--batch-check=%(objecttype) %(objectname)"),
                err) < 0)
        return -1;

    struct map *marks = NULL;
    struct span answers = span_of(buf_string(&trees)), tree;
    size_t count = 0;
    rest = buf_span(&log);
    for (const char *entry; (entry = list_next(&rest)) && text_next_line(&answers, &tree);)
        add_commit(&import, &marks, ++count, branch, entry, tree);
    map_free(&marks);
    repository.input = buf_span(&import);
    repository.output = NULL;
    return git_run(&repository,
                   GIT_ARGS("-c", "fastimport.unpackLimit=0", "-c", "core.logAllRefUpdates=false",
                            "fast-import", "--quiet", "--date-format=raw-permissive"),
                   err);
}
