#include "providers/kit/tar.h"

#include <stdio.h>
#include <time.h>

enum {
    BLOCK = 512
};

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type;
    char link[100], magic[8], unused[247];
};

_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

/* Octal where it fits, and otherwise GNU's base 256. */
static void put_number(char *field, size_t size, uint64_t number)
{
    bool fits = number >> 3 * (size - 1) == 0;
    for (size_t i = size - fits; i-- > 0; number >>= fits ? 3 : 8)
        field[i] = (char)(fits ? '0' + (number & 7) : number);
    if (!fits)
        field[0] = '\x80';
}

static void add_zeros(struct buf *archive, size_t count)
{
    memset(buf_room(archive, count), 0, count);
    archive->len += count;
}

static void add_member(struct buf *archive, char type, const struct tar_entry *entry)
{
    struct header header = { .checksum = "        ", .type = type, .magic = "ustar  " };
    memcpy(header.name, entry->name, strnlen(entry->name, sizeof header.name));
    put_number(header.mode, sizeof header.mode, entry->mode);
    put_number(header.uid, sizeof header.uid, entry->uid);
    put_number(header.gid, sizeof header.gid, entry->gid);
    put_number(header.size, sizeof header.size, entry->contents.len);
    put_number(header.time, sizeof header.time, (uint64_t)time(NULL));
    unsigned sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum);
    buf_add(archive, &header, sizeof header);
    buf_add_span(archive, entry->contents);
    add_zeros(archive, -entry->contents.len % BLOCK);
}

void tar_add(struct buf *archive, const struct tar_entry *entry)
{
    size_t len = strlen(entry->name);
    struct tar_entry long_name = { "././@LongLink", .contents = { entry->name, len + 1 } };
    if (len > sizeof((struct header *)NULL)->name)
        add_member(archive, 'L', &long_name);
    add_member(archive, len && entry->name[len - 1] == '/' ? '5' : '0', entry);
}

void tar_end(struct buf *archive)
{
    add_zeros(archive, 2 * (size_t)BLOCK);
}
