/* Just enough of reading tar to look at the first members of what an engine sends. */
#include "providers/drivers/docker/docker.h"

enum {
    /* A header is one block, with its fields at these offsets. */
    BLOCK = 512,
    MODE_AT = 100,
    SIZE_AT = 124,
    TYPE_AT = 156,
};

static uint64_t read_octal(const char *field, size_t len)
{
    cleanup_free char *digits = xstrndup(field, len);
    return strtoull(digits, NULL, 8);
}

bool archive_member(struct span archive, int index, struct archive_member *member)
{
    while (archive.len >= BLOCK && archive.data[0]) {
        const char *header = archive.data;
        uint64_t size = read_octal(header + SIZE_AT, 12);
        archive = span_after(archive, BLOCK);
        bool describes_next = header[TYPE_AT] && strchr("xgLK", header[TYPE_AT]);
        if (!describes_next && index-- == 0) {
            *member = (struct archive_member){
                .is_directory = header[TYPE_AT] == '5',
                .mode = (unsigned)read_octal(header + MODE_AT, 8) & 07777,
                .contents = { archive.data, MIN(size, archive.len) },
            };
            return true;
        }
        archive = span_after(archive, MIN(roundup(size, BLOCK), archive.len));
    }
    return false;
}
