#include "providers/kit/containers/containers.h"

#include "common/hash.h"

uint64_t main_token_from(const char *start)
{
    return *start ? XXH3_64bits(start, strlen(start)) >> 1 | 1 : 0;
}

/* FNV-1a, which does not depend on where a reading was cut into pieces. */
static void advance(struct log_cursor *cursor, struct span bytes)
{
    for (size_t i = 0; i < bytes.len; i++)
        cursor->read_hash = (cursor->read_hash ^ (uint8_t)bytes.data[i]) * 0x100000001b3;
    cursor->read += bytes.len;
}

void log_rewind(struct log_cursor *cursor)
{
    *cursor = (struct log_cursor){ cursor->passed, cursor->passed_hash };
}

void log_pass_on(struct log_cursor *cursor, struct job *job, int stream, struct span bytes)
{
    struct span known = { bytes.data, MIN(bytes.len, cursor->passed - cursor->read) };
    struct span news = span_after(bytes, known.len);
    advance(cursor, known);
    cursor->is_astray |= cursor->read == cursor->passed && cursor->read_hash != cursor->passed_hash;
    if (cursor->is_astray || !news.len)
        return;
    advance(cursor, news);
    cursor->passed = cursor->read;
    cursor->passed_hash = cursor->read_hash;
    main_output(job, stream, news);
}

bool log_has_caught_up(const struct log_cursor *cursor)
{
    return !cursor->is_astray && cursor->read == cursor->passed;
}
