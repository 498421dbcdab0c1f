#include "tools/apply/pick.h"

#include "common/git/git.h"
#include "common/text.h"
#include "tools/apply/show.h"

#include <stdio.h>
#include <strings.h>

#define HUNK_ANSWERS "yes|no|all|done|quit"
#define HUNK_HELP                                                                                  \
    "yes   apply this\n"                                                                           \
    "no    leave this; the next apply offers it again\n"                                           \
    "all   apply this and the rest of the file\n"                                                  \
    "done  leave this and the rest of the file\n"                                                  \
    "quit  leave all the rest, and apply what you have accepted"

static char letter_of(struct span answer, const char *words)
{
    for (const char *word = words; answer.len; word += strcspn(word, "|") + 1) {
        size_t len = strcspn(word, "|");
        if (answer.len <= len && strncasecmp(word, answer.data, answer.len) == 0)
            return *word;
        if (!word[len])
            break;
    }
    return 0;
}

char ask(const char *question, const char *words, const char *help)
{
    for (;;) {
        printf("%s [%s] ", question, words);
        fflush(stdout);
        cleanup_free char *line = NULL;
        bool has_line = getline(&line, &(size_t){ 0 }, stdin) >= 0;
        if (!has_line || !isatty(STDIN_FILENO))
            putchar('\n');
        if (!has_line)
            return 0;
        char letter = letter_of(text_trim(span_of(line)), words);
        if (letter)
            return letter;
        puts(help);
    }
}

struct picker {
    char standing_answer; /* 'a', 'd' or 'q' once the user has answered for what follows */
    bool has_declined;
};

static bool accepts(struct picker *picker, struct span lines, const char *question)
{
    char answer = picker->standing_answer;
    if (!answer) {
        cleanup_buf struct buf shown = { 0 };
        add_patch_lines(&shown, lines);
        fputs(buf_string(&shown), stdout);
        answer = ask(question, HUNK_ANSWERS, HUNK_HELP);
        if (answer != 'y' && answer != 'n')
            picker->standing_answer = answer ? answer : 'q';
    }
    bool is_accepted = answer == 'y' || answer == 'a';
    picker->has_declined |= !is_accepted;
    return is_accepted;
}

/* Takes what comes before the next hunk off `patch`. */
static struct span take_until_hunk(struct span *patch)
{
    const char *next = memmem(patch->data, patch->len, "\n@@ ", strlen("\n@@ "));
    struct span taken = { patch->data, next ? (size_t)(next + 1 - patch->data) : patch->len };
    *patch = span_after(*patch, taken.len);
    return taken;
}

/* One side of a file, which is read once from start to end. */
struct line_reader {
    struct span rest;
    size_t line; /* how many have been taken */
};

static struct span take_lines_until(struct line_reader *side, size_t line)
{
    const char *start = side->rest.data;
    for (; side->line < line && side->rest.len; side->line++) {
        const char *end = memchr(side->rest.data, '\n', side->rest.len);
        side->rest =
            span_after(side->rest, end ? (size_t)(end + 1 - side->rest.data) : side->rest.len);
    }
    return (struct span){ start, (size_t)(side->rest.data - start) };
}

/* Reads START[,COUNT] of a hunk's heading, and gives the lines of the side before it and in it. */
static void take_range(const char *text, struct line_reader *side, struct span *skipped,
                       struct span *within)
{
    char *end;
    size_t start = strtoul(text, &end, 10), count = *end == ',' ? strtoul(end + 1, NULL, 10) : 1;
    size_t first = count ? start - 1 : start; /* an empty range names the line before it */
    *skipped = take_lines_until(side, first);
    *within = take_lines_until(side, first + count);
}

static void pick_lines(struct picker *picker, const struct file_change *change, struct span hunks,
                       struct buf *result)
{
    struct line_reader before = { change->before.bytes }, after = { change->after.bytes };
    while (hunks.len) {
        struct span hunk = take_until_hunk(&hunks), unchanged, old_lines, new_lines;
        take_range(strchr(hunk.data, '-') + 1, &before, &unchanged, &old_lines);
        buf_add_span(result, unchanged);
        take_range(strchr(hunk.data, '+') + 1, &after, &unchanged, &new_lines);
        buf_add_span(result, accepts(picker, hunk, "Apply this hunk?") ? new_lines : old_lines);
    }
    buf_add_span(result, before.rest);
}

static bool is_text_file(struct version version)
{
    return is_regular(version) && !is_binary(version.bytes);
}

static int pick_file(struct picker *picker, struct change_list *owner, struct file_change *change,
                     struct error *err)
{
    cleanup_buf struct buf patch = { 0 };
    const struct change_list one = { change, 1 };
    if (picker->standing_answer != 'q' &&
        render_for_reading(&one, GIT_ARGS("--patch", "--text"), &patch, err) < 0)
        return -1;
    buf_string(&patch);
    struct span hunks = buf_span(&patch);
    if (!patch.len || !is_text_file(change->before) || !is_text_file(change->after)) {
        if (!accepts(picker, hunks, "Apply this change?"))
            change->after = change->before;
        return 0;
    }
    struct span heading = take_until_hunk(&hunks);
    if (change->before.mode == change->after.mode) {
        cleanup_buf struct buf shown = { 0 };
        add_patch_lines(&shown, heading);
        fputs(buf_string(&shown), stdout);
    } else if (!accepts(picker, heading, "Apply this change of mode?")) {
        change->after.mode = change->before.mode;
    }
    struct buf result = { 0 };
    pick_lines(picker, change, hunks, &result);
    change->after.bytes = changes_keep(owner, &result);
    return 0;
}

int pick_hunks(struct change_list *changes, struct error *err)
{
    struct picker picker = { 0 };
    for_each_change(change, changes)
    {
        if (picker.standing_answer != 'q')
            picker.standing_answer = 0;
        if (pick_file(&picker, changes, change, err) < 0)
            return -1;
    }
    return !picker.has_declined;
}
