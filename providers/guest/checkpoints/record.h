/* What a checkpoint keeps of one file. A listing is a directory's records, in order of name. */
#pragma once

#include "common/transfer/item.h"

enum {
    OBJECT_NAME_SIZE = 33
};

struct record {
    struct item item;
    uint32_t uid, gid;
    struct span xattrs;
    char object[OBJECT_NAME_SIZE]; /* a regular file's copy, or a directory's listing */
    uint64_t stamp; /* a regular file is unchanged while this is its stamp; 0 if none would hold */
    uint64_t link;  /* shared by the names of one file; 0 if it has only one */
    struct span packed; /* all of that, in the listing that it came from */
};

/* Fills in what `st` tells, but not the stamp. */
struct record record_of(const char *name, const struct stat *st);
/* Whether the type, mode, owner and size are the same. */
bool record_resembles(const struct record *record, const struct stat *st);

/* A file's stamp is a hash of what stat says, including the change time, which no program can set.
 */
uint64_t stamp_of(const struct stat *st);
/* Whether every change to the open file from now on is sure to change its stamp. */
bool stamp_will_hold(int fd, const struct stat *st);

void name_by_hash(char object[OBJECT_NAME_SIZE], struct span bytes);
void name_by_stamp(char object[OBJECT_NAME_SIZE], const struct stat *st);

void put_record(struct buf *out, const struct record *record);
/* Takes the next record off a listing, and points into it. False at the end. */
bool listing_next(struct span *listing, struct record *record);
