/*
 * usage: model SEED ROUNDS SANDBOX REFERENCE [PROGRAM]
 *
 * Applies random operations to the workspace of SANDBOX, in turns through the mount and from a run
 * inside, and the same ones to the plain directory REFERENCE. Every step must observe the same in
 * both. PROGRAM is this program's path inside the sandbox, for `model inside STEP...`.
 */
#include "tests/programs/model/model.h"

#include "common/file.h"
#include "common/text.h"
#include "tests/support/dice.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    STEP_WORDS = 6,
    DEPTH_LIMIT = 4,
};

static const char *const names[] = { "a", "b", "c", "d", "e.txt", "two words", "-\xff\\" };

static struct dice dice;
static struct side mounted, reference;
static struct buf history;
static const char *sandbox, *program = "model";

static struct side open_side(const char *path)
{
    struct side side = { .dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) };
    if (side.dir < 0)
        err(1, "%s", path);
    for_each_row (fd, side.held)
        *fd = -1;
    return side;
}

static void apply(struct side *side, const struct model_step *step, struct buf *seen)
{
    const struct model_operation *operation = &operations[step->operation];
    buf_printf(seen, "%s '%s' '%s' at %" PRIu64 " len %" PRIu64, operation->name, step->path,
               step->other, step->offset, step->len);
    if (operation->traits & USES_HELD)
        buf_printf(seen, " file %" PRIu64, step->seed % HELD_FILES);
    buf_putc(seen, ':');
    if (operation->apply(side, step, seen) < 0)
        buf_printf(seen, " %s", strerror(errno));
    buf_putc(seen, '\n');
}

static bool suits(const char *path, unsigned traits)
{
    struct stat st;
    if (fstatat(reference.dir, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return traits & MAKES_PATH;
    return !(traits & MAKES_PATH) &&
           ((traits & TAKES_ANY) || S_ISDIR(st.st_mode) == ((traits & NEEDS_DIR) != 0));
}

/* Only the reference is consulted, so that choosing warms no cache. Some choices are bad ones. */
static void choose_path(char path[PATH_LEN], unsigned traits)
{
    for (uint64_t tries = 1 + roll(&dice, 16); tries > 0; tries--) {
        int len = 0, depth = 0;
        do
            len += snprintf(path + len, PATH_LEN - (size_t)len, "%s%s", len ? "/" : "",
                            names[roll(&dice, ARRAY_LEN(names))]);
        while (++depth < DEPTH_LIMIT && roll(&dice, 16) < (suits(path, NEEDS_DIR) ? 11 : 1));
        if (suits(path, traits))
            return;
    }
}

static unsigned choose_operation(unsigned unwanted_traits)
{
    unsigned chosen = 0, total = 0;
    for (unsigned i = 0; operations[i].name; i++)
        if (!(operations[i].traits & unwanted_traits) &&
            roll(&dice, total += operations[i].weight) < operations[i].weight)
            chosen = i;
    return chosen;
}

static struct model_step choose_step(unsigned unwanted_traits)
{
    struct model_step step = { .operation = choose_operation(unwanted_traits) };
    step.offset = roll_size(&dice, 20);
    step.len = 1 + roll_size(&dice, 19);
    step.seed = roll(&dice, UINT32_MAX);
    choose_path(step.path, operations[step.operation].traits);
    choose_path(step.other, roll(&dice, 3) ? MAKES_PATH : TAKES_ANY);
    return step;
}

static void compare(const char *where, struct buf *seen, struct buf *expected)
{
    struct span got = buf_span(seen), wanted = buf_span(expected);
    while (got.len || wanted.len) {
        struct span a = NO_BYTES, b = NO_BYTES;
        text_next_line(&got, &a);
        text_next_line(&wanted, &b);
        buf_printf(&history, "%-7s %.*s\n", where, (int)a.len, a.data);
        if (a.len == b.len && memcmp(a.data, b.data, a.len) == 0)
            continue;
        buf_printf(&history, "but not %.*s\n", (int)b.len, b.data);
        replace_file(AT_FDCWD, "history", buf_span(&history), 0644);
        fputs(buf_string(&history) + history.len - MIN(history.len, 4 * KIB), stderr);
        errx(1, "the workspace differs from the reference; every step is in ./history");
    }
}

static void step_outside(const struct model_step *step)
{
    cleanup_buf struct buf seen = { 0 }, expected = { 0 };
    apply(&reference, step, &expected);
    apply(&mounted, step, &seen);
    compare("outside", &seen, &expected);
}

static void read_run_file(struct span id, const char *name, struct buf *out)
{
    cleanup_free char *path = xasprintf("%s/runs/%.*s/%s", sandbox, (int)id.len, id.data, name);
    if (read_file(AT_FDCWD, path, 64 * MIB, out) < 0)
        err(1, "%s", path);
}

static void run_inside(struct span script, struct buf *output)
{
    cleanup_free char *path = xasprintf("%s/ctl/run", sandbox);
    cleanup_buf struct buf reply = { 0 }, exit = { 0 };
    cleanup_close int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0 || write_all(fd, script) < 0 || read_all(fd, KIB, &reply) < 0)
        err(1, "%s", path);
    struct span id = text_trim(buf_span(&reply));
    read_run_file(id, "wait", &exit);
    read_run_file(id, "journal/stdout", output);
    if (!streq(buf_string(&exit), "0\n")) {
        read_run_file(id, "journal/stderr", &exit);
        errx(1, "the run inside ended with %s", buf_string(&exit));
    }
}

static void add_step(struct buf *script, const struct model_step *step)
{
    buf_printf(script, " %u %" PRIu64 " %" PRIu64 " %" PRIu64 " ", step->operation, step->offset,
               step->len, step->seed);
    buf_quote(script, step->path);
    buf_putc(script, ' ');
    buf_quote(script, step->other);
}

static struct model_step parse_step(char **word)
{
    struct model_step step = {
        .operation = (unsigned)strtoul(word[0], NULL, 10),
        .offset = strtoull(word[1], NULL, 10),
        .len = strtoull(word[2], NULL, 10),
        .seed = strtoull(word[3], NULL, 10),
    };
    snprintf(step.path, sizeof step.path, "%s", word[4]);
    snprintf(step.other, sizeof step.other, "%s", word[5]);
    return step;
}

/* With no steps to choose, it describes the tree. */
static void steps_inside(size_t count)
{
    cleanup_buf struct buf script = { 0 }, seen = { 0 }, expected = { 0 };
    /* The leak checker needs ptrace, which a sandbox may forbid. */
    buf_printf(&script, "ASAN_OPTIONS=detect_leaks=0 %s inside", program);
    for (size_t i = 0; i < MAX(count, 1); i++) {
        struct model_step step = count ? choose_step(USES_HELD) : (struct model_step){ 0 };
        apply(&reference, &step, &expected);
        add_step(&script, &step);
    }
    buf_putc(&script, '\n');
    run_inside(buf_span(&script), &seen);
    compare("inside", &seen, &expected);
}

static int serve_inside(int count, char **word)
{
    struct side side = open_side(".");
    cleanup_buf struct buf seen = { 0 };
    for (; count >= STEP_WORDS; count -= STEP_WORDS, word += STEP_WORDS) {
        struct model_step step = parse_step(word);
        apply(&side, &step, &seen);
    }
    return write_all(STDOUT_FILENO, buf_span(&seen)) < 0;
}

int main(int argc, char **argv)
{
    umask(022);
    if (argc > 1 && streq(argv[1], "inside"))
        return serve_inside(argc - 2, argv + 2);
    if (argc < 5)
        errx(2, "usage: model SEED ROUNDS SANDBOX REFERENCE [PROGRAM]");
    dice.state = strtoull(argv[1], NULL, 10);
    sandbox = argv[3];
    program = argc > 5 ? argv[5] : program;
    cleanup_free char *workspace = xasprintf("%s/workspace", sandbox);
    mounted = open_side(workspace);
    reference = open_side(argv[4]);

    for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--) {
        for (size_t count = roll_size(&dice, 7); count > 0; count--) {
            struct model_step step = choose_step(0);
            step_outside(&step);
        }
        steps_inside(1 + roll_size(&dice, 6));
    }
    step_outside(&(struct model_step){ 0 });
    steps_inside(0);
    return 0;
}
