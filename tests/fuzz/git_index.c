/* A repository's index, which an agent may have damaged: each path that is read can be found. */
#include "common/git/index_paths.h"
#include "tests/fuzz/fuzz.h"

#define TEN "0123456789"
#define STAT_AND_HASH TEN TEN TEN TEN TEN TEN

void sow(void)
{
    SEED("DIRC\0\0\0\2\0\0\0\1" STAT_AND_HASH "\0\3a/b\0\0\0\0\0\0\0" TEN TEN);
    SEED("DIRC\0\0\0\4\0\0\0\2" STAT_AND_HASH "\0\3\0a/b\0" STAT_AND_HASH "\0\3\1c\0" TEN TEN);
    SEED("DIRC\0\0\0\2\0\0\0\0link\0\0\0\x14" TEN TEN TEN TEN);
}

static int give(void *input, const char *name, struct buf *out, struct error *err)
{
    check(!strchr(name, '/'));
    buf_add_span(out, *(struct span *)input);
    return 0;
}

void fuzz(struct span input)
{
    struct index_paths paths = { 0 };
    check(index_paths_load(&paths, give, &input, &(struct error){ 0 }) == 0);
    for (size_t at = 0; at < paths.names.len; at += strlen(paths.names.data + at) + 1)
        check(index_paths_reach(&paths, span_of(paths.names.data + at)));
    index_paths_free(&paths);
}
