/* Control files: an open takes one command, and gives back its result. */
#pragma once

#include "fs/tree.h"

struct command {
    /* For its verb, which finishes `op` with the result in op.result. */
    struct op op;
    struct place place; /* a verb that makes a sandbox or a run adds it here */
    const char *name, *usage;
    struct words words;
    struct options options;

    /* The rest is the file's. */
    const struct entry *entry;
    enum {
        GATHERING,
        UNDER_WAY,
        FINISHED
    } stage;
    struct buf text;
    size_t last_write; /* how much of the text came in the write that set it off */
    bool may_rejoin, is_closed;
    uint64_t writer;
    uid_t uid;
    pid_t pid;
    struct error outcome;
    size_t cursor;
    struct op *waiters;
};

/* ctl/run differs: it takes a whole script, over any number of writes. */
extern const struct file_type control_file, script_file;
