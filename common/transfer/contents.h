/* The bytes of regular files, without their holes. Failures set errno. */
#pragma once

#include "common/file.h"

struct contents {
    int fd;
    uint64_t size; /* shrinks if the file turns out to be shorter */
    bool is_sparse;
    uint64_t at, data_end;
};

struct contents contents_of(int fd, const struct stat *st);
/* Reads the next data, which ends at contents->at. Gives its length, 0 at the end, or -1. */
ssize_t contents_read(struct contents *contents, char *into, size_t most);
/* Copies the contents into the empty file `to`, sharing blocks where the file system can. */
int contents_copy(struct contents *contents, int to);
/* A hash of the first `size` bytes, with holes as zeros. It is never 0, which means failure. */
uint64_t contents_hash(int fd, uint64_t size);
/* Gives 1 if they are equal, 0 if they are not, or -1. */
int contents_equal(struct contents a, struct contents b);
