/* Joins a target to libFuzzer. */
#include "tests/fuzz/fuzz.h"

#include "common/file.h"
#include "common/utf8.h"
#include "tests/support/dice.h"

#include <sanitizer/allocator_interface.h>
#include <stdio.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static size_t heap_at_start;

/* tests/fuzz/run starts each target in a scratch directory. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    check(make_dirs(AT_FDCWD, "seeds", 0700) == 0);
    sow();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    heap_at_start = __sanitizer_get_current_allocated_bytes();
    fuzz((struct span){ (const char *)data, size });
    return 0;
}

void seed(struct span input)
{
    static int count;
    cleanup_free char *path = xasprintf("seeds/%03d", count++);
    check(swap_file(AT_FDCWD, path, input, 0600) == 0);
}

void seed_buf(struct buf *input)
{
    seed(buf_span(input));
    buf_free(input);
}

void check_failed(const char *file, int line, const char *claim)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, claim);
    abort();
}

static void show(struct span bytes)
{
    for (size_t i = 0; i < MIN(bytes.len, 600); i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        fprintf(stderr, byte >= ' ' && byte < 0x7f ? "%c" : "\\x%02x", byte);
    }
    fputc('\n', stderr);
}

bool is_same(struct span a, struct span b)
{
    if (a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0))
        return true;
    show(a);
    show(b);
    return false;
}

void check_error(const struct error *err)
{
    check(err->code > 0 && strnlen(err->text, sizeof err->text) < sizeof err->text);
    for (struct span rest = span_of(err->text); rest.len;) {
        size_t len = utf8_printable(rest);
        check(len > 0);
        rest = span_after(rest, len);
    }
}

size_t heap_growth(void)
{
    size_t now = __sanitizer_get_current_allocated_bytes();
    return now - MIN(now, heap_at_start);
}

const char *empty_dir(void)
{
    static char *path;
    if (!path) {
        cleanup_free char *scratch = get_current_dir_name();
        path = xasprintf("%s/dir-%d", scratch, getpid());
    }
    check(remove_tree(AT_FDCWD, path) == 0 && mkdir(path, 0700) == 0);
    return path;
}

bool next_piece(struct pieces *pieces, struct span *piece)
{
    free(steal(&pieces->held));
    if (pieces->rest.len == 0)
        return false;
    struct dice dice = { pieces->state++ };
    size_t len = pieces->longest ? 1 + roll(&dice, pieces->longest) : SIZE_MAX;
    len = MIN(len, pieces->rest.len);
    pieces->held = memcpy(xrealloc(NULL, len), pieces->rest.data, len);
    pieces->rest = span_after(pieces->rest, len);
    *piece = (struct span){ pieces->held, len };
    return true;
}

void check_any_cut(struct span input, void (*parse)(struct pieces *pieces, struct buf *outcome))
{
    static const size_t longest[] = { 0, 1, 24 };
    struct buf outcomes[ARRAY_LEN(longest)] = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(longest); i++) {
        struct pieces pieces = { input, longest[i], .state = input.len };
        parse(&pieces, &outcomes[i]);
        free(pieces.held);
        check_same(buf_span(&outcomes[0]), buf_span(&outcomes[i]));
    }
    for_each_row (outcome, outcomes)
        buf_free(outcome);
}
