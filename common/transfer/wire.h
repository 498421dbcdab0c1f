/*
 * What `sbxfs push` and `pull` say to the helper's transfer worker. The command speaks first; then
 * one end sends a tree and the other receives it, by the same code whichever way it goes.
 *
 *     command   REQUEST
 *     sender    [SURVEY tree]      sizes and times alone; left out when sending all is quicker
 *     receiver  [HELD]
 *     sender    CONTENTS tree      without the files that are held; END for a held top
 *
 *     tree = ITEM(directory) tree... END | ITEM(regular) DATA... END | ITEM(other) | LINK
 *
 * In a survey a regular file is its ITEM alone. The receiver names the top of the tree itself.
 * Fields may be added at the end of a message; any other change needs a new version.
 */
#pragma once

#include "common/transfer/item.h"

#include <signal.h>

enum transfer_message {
    TRANSFER_REQUEST = 1, /* u32 version, u8 direction, string path, string a pushed file's name */
    TRANSFER_SURVEY,
    TRANSFER_HELD,     /* bytes: a bit for each regular file surveyed, from the lowest */
    TRANSFER_CONTENTS, /* u64 bytes in the files to come, u64 files left out as held */
    TRANSFER_ITEM,     /* item */
    TRANSFER_LINK,     /* item, string the path of an earlier name of this regular file */
    TRANSFER_DATA,     /* u64 offset; the rest is data. What no DATA covers is a hole */
    TRANSFER_END,      /* of a file: u64 its size, which may have shrunk */
};

enum transfer_direction {
    TRANSFER_PUSH = 1,
    TRANSFER_PULL,
};

enum {
    TRANSFER_VERSION = 1,
    TRANSFER_MESSAGE_MAX = 8 << 20,
    TRANSFER_FILES_MAX = 50000000, /* so that HELD fits */
};

/* The bits of a mode that travel: no set-id bit does. */
#define TRANSFER_MODE (S_IFMT | S_ISVTX | ACCESSPERMS)

static inline bool type_travels(mode_t mode)
{
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode);
}

struct wire {
    int fd;
    struct buf in, out;
    const struct stat *helper;     /* the helper's directory, at its own end */
    volatile sig_atomic_t stopped; /* for a signal handler to set */
    bool is_broken;                /* the error was the channel's, not a file's */

    struct tally {
        uint64_t total_bytes, bytes; /* of the files that are sent */
        uint64_t files;              /* sent or held */
    } tally;
    /* Either may be NULL. */
    void (*progressed)(const struct wire *wire);
    void (*left_out)(const struct folder *folder, const char *name);
};

void wire_free(struct wire *wire);
#define cleanup_wire __attribute__((cleanup(wire_free)))

int wire_flush(struct wire *wire, struct error *err);
/* Flushes once enough is waiting. */
int wire_pace(struct wire *wire, struct error *err);
/* The message is valid until the next call. */
int wire_next(struct wire *wire, struct message *message, struct error *err);
/* Waits for the other end to finish, with nothing more to say. */
int wire_await_end(struct wire *wire, struct error *err);
void wire_count(struct wire *wire, uint64_t bytes);
#define wire_nonsense(err) error_set(err, EPROTO, "the other end broke the transfer protocol")

/* send.c: the directory or regular file at `path`, which may be a link to one. */
int transfer_send(struct wire *wire, const char *path, struct error *err);

/*
 * receive.c: a directory is merged into `path`. A file becomes `path`, or `name` in it if that is a
 * directory or ends in a slash. Whatever is sent, nothing else is written but missing parents.
 */
int transfer_receive(struct wire *wire, const char *path, const char *name, struct error *err);
