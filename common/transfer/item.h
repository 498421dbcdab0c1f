/* What a transfer and a checkpoint both say of a file of any type. */
#pragma once

#include "common/pack.h"
#include "common/transfer/folder.h"

/* Its strings belong to someone else. */
struct item {
    const char *name;
    mode_t mode;
    uint64_t size; /* of a regular file; for a device, its number */
    struct timespec mtime;
    const char *target; /* of a symlink; otherwise empty */
};

/* All but the target. */
struct item item_of(const char *name, const struct stat *st);
/* For a symlink, reads the target into `room`. */
int item_read_target(struct item *item, const struct folder *folder, struct buf *room);
bool item_equal(const struct item *a, const struct item *b);
/* The same for every name of a file that has several, and 0 for one that does not. */
uint64_t link_key(const struct stat *st);

/* Whether it is one step down, and no other path. */
bool is_plain_name(const char *name);

void put_item(struct buf *out, const struct item *item);
/* Marks `in` bad unless the item is possible and its name plain. */
void get_item(struct reader *in, struct item *item);
