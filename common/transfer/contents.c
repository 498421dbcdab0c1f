#include "common/transfer/contents.h"

#include "common/hash.h"

#define BLOCK (128 * KIB)

static char blocks[2][BLOCK];

struct contents contents_of(int fd, const struct stat *st)
{
    return (struct contents){
        .fd = fd,
        .size = (uint64_t)st->st_size,
        .is_sparse = st->st_blocks * 512 < st->st_size,
    };
}

/* Moves past a hole, and gives the length of the data that follows. */
static size_t find_data(struct contents *contents)
{
    if (contents->at >= contents->data_end && contents->is_sparse) {
        off_t start = lseek(contents->fd, (off_t)contents->at, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            return 0;
        off_t end = start < 0 ? -1 : lseek(contents->fd, start, SEEK_HOLE);
        contents->is_sparse = end > start; /* otherwise the file system cannot tell */
        if (contents->is_sparse) {
            contents->at = (uint64_t)start;
            contents->data_end = (uint64_t)end;
        }
    }
    uint64_t end = contents->is_sparse ? MIN(contents->data_end, contents->size) : contents->size;
    return end > contents->at ? end - contents->at : 0;
}

ssize_t contents_read(struct contents *contents, char *into, size_t most)
{
    size_t len = find_data(contents);
    if (len == 0)
        return 0;
    ssize_t got = pread(contents->fd, into, MIN(len, most), (off_t)contents->at);
    if (got == 0)
        contents->size = contents->at;
    contents->at += (uint64_t)MAX(got, 0);
    return got;
}

/* Stops at the first failure without reporting it, since plain copying then either works or does.
 */
static uint64_t copy_in_kernel(struct contents *contents, int to)
{
    uint64_t written = 0;
    for (size_t len; (len = find_data(contents)) > 0; written = contents->at) {
        off_t from_at = (off_t)contents->at, to_at = from_at;
        ssize_t moved = copy_file_range(contents->fd, &from_at, to, &to_at, len, 0);
        if (moved <= 0)
            break;
        contents->at += (uint64_t)moved;
    }
    return written;
}

int contents_copy(struct contents *contents, int to)
{
    uint64_t written = copy_in_kernel(contents, to);
    ssize_t got;
    for (; (got = contents_read(contents, blocks[0], BLOCK)) > 0; written = contents->at)
        if (pwrite_all(to, (struct span){ blocks[0], (size_t)got }, contents->at - (size_t)got) < 0)
            return -1;
    return got < 0 || (written != contents->size && ftruncate(to, (off_t)contents->size) < 0) ? -1
                                                                                              : 0;
}

uint64_t contents_hash(int fd, uint64_t size)
{
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    for (uint64_t at = 0; at < size;) {
        ssize_t got = pread(fd, blocks[0], MIN(BLOCK, size - at), (off_t)at);
        if (got <= 0)
            return 0;
        hash_add(&state, blocks[0], (size_t)got);
        at += (uint64_t)got;
    }
    return XXH3_64bits_digest(&state) | 1;
}

static int data_is_in(struct contents contents, int other)
{
    uint64_t size = contents.size;
    ssize_t got;
    while ((got = contents_read(&contents, blocks[0], BLOCK)) > 0) {
        ssize_t also = pread(other, blocks[1], (size_t)got, (off_t)contents.at - got);
        if (also != got || memcmp(blocks[0], blocks[1], (size_t)got) != 0)
            return also < 0 ? -1 : 0;
    }
    return got < 0 ? -1 : contents.size == size;
}

int contents_equal(struct contents a, struct contents b)
{
    int equal = a.size == b.size ? data_is_in(a, b.fd) : 0;
    return equal == 1 && a.is_sparse ? data_is_in(b, a.fd) : equal;
}
