/* An exec's frames: the same output and last words however they are cut, and no length is trusted.
 */
#include "providers/drivers/docker/docker.h"
#include "tests/fuzz/feed.h"

static void read_frames(struct pieces *pieces, struct buf *outcome)
{
    struct fuzz_feed feed = FEED;
    size_t len = pieces->rest.len;
    note_stream(exec_stream(&feed.stream), outcome);
    while (feed_next(&feed, pieces))
        check(heap_growth() < 16 * KIB + 10 * len);
    check(feed.is_closed);
}

void fuzz(struct span input)
{
    check_any_cut(input, read_frames);
}

void sow(void)
{
    SEED("\1\0\0\0\0\0\0\3out\2\0\0\0\0\0\0\4err\n\1\0\0\0\0\0\0\0\3\0\0\0\0\0\0\1!");
    SEED("\1\0\0\0\xff\xff\xff\xff"
         "endless");
    SEED("HTTP/1.1 400 Bad Request\r\n");
}
