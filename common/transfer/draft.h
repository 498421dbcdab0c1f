/*
 * A file is made under a temporary name and renamed once it is whole. So none is ever seen half
 * written, and nothing is written through a link, hard or soft, that had its name.
 */
#pragma once

#include "common/transfer/item.h"

struct draft {
    const struct folder *folder;
    const struct item *item;
    char name[40]; /* the temporary name; empty if no file has it */
    int fd;        /* of a regular file */
};

struct draft draft_of(const struct folder *folder, const struct item *item);
/* Makes the item under its temporary name. It may be of any type but a directory. */
int draft_begin(struct draft *draft, struct error *err);
/* Gives it its mode, time and name. It replaces a directory only if that is empty. */
int draft_commit(struct draft *draft, struct error *err);
void draft_discard(struct draft *draft);
#define cleanup_draft __attribute__((cleanup(draft_discard)))
#define draft_error(draft, verb, err) folder_error((draft)->folder, (draft)->item->name, verb, err)

/*
 * Looks at a regular file before it gets its name, and gives 1 to keep it, 0 to drop it, or -1. It
 * may change the contents, unless the draft has no descriptor because it is a hard link.
 */
typedef int draft_check_fn(struct draft *draft, struct error *err);

/*
 * Makes `item` one more name of the file at `first`, a path from the top of folder's tree. That
 * file must be of the item's type, with no bit in its mode that the item lacks.
 */
int place_link(const struct folder *folder, const struct item *item, const char *first,
               struct error *err);
/* The same, if `check` is NULL or keeps it. */
int place_checked_link(const struct folder *folder, const struct item *item, const char *first,
                       draft_check_fn *check, struct error *err);
