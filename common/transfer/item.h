/* What a transfer and a checkpoint both say of a file of any type. */
#pragma once

#include "common/pack.h"
#include "common/transfer/folder.h"

/* An item does not own its strings. */
struct item {
    const char *name;
    mode_t mode;
    uint64_t size; /* of a regular file; for a device, its number */
    struct timespec mtime;
    const char *target; /* of a symlink; otherwise empty */
};

/* Fills in everything but a link's target. */
struct item item_of(const char *name, const struct stat *st);
/* For a symlink, reads the target into `room`. */
int item_read_target(struct item *item, const struct folder *folder, struct buf *room);
bool item_equal(const struct item *a, const struct item *b);
/* A number that all the hard links to one file share, or 0 if the file has only one name. */
uint64_t link_key(const struct stat *st);

/* Whether it names an entry of a directory: it has no slash, and is not empty, "." or "..". */
bool is_plain_name(const char *name);

void put_item(struct buf *out, const struct item *item);
/* Marks `in` bad unless the item is possible and its name plain. */
void get_item(struct reader *in, struct item *item);
