/*
 * What `sbxfs push` and `pull` say to the helper's transfer worker. The command speaks first; then
 * one end sends a tree and the other receives it, by the same code whichever way it goes.
 *
 *     command   REQUEST RULE... END
 *     sender    SURVEY tree        names, sizes and times, without contents
 *     sender    [ASK]              left out when sending everything is quicker than waiting
 *     receiver  [HELD]             if it wants hashes, the survey and the question are repeated
 *     sender    CONTENTS tree      without the files that are held; END for a held top
 *
 *     tree = ITEM(directory) tree... END | ITEM(regular) DATA... END | ITEM(other) | LINK
 *
 * In a survey each name of a regular file is an ITEM alone. The receiver judges the whole survey
 * before it writes anything. If it refuses, or if this is a dry run, it sends a NOTE for each path
 * and the transfer ends. The receiver names the top of the tree itself.
 *
 * Version 1, which a helper of release 0.1.0 speaks, has no rules, ASK or notes. Its surveys are
 * always answered, and its receiver refuses nothing.
 *
 * Fields may be added at the end of a message; any other change needs a new version.
 */
#pragma once

#include "common/transfer/draft.h"
#include "common/transfer/rules.h"

#include <signal.h>

enum transfer_message {
    /* u32 version, u8 direction, string path, string a pushed file's name, u32 transfer_flag */
    TRANSFER_REQUEST = 1,
    TRANSFER_SURVEY,
    /* Twice bytes, with a bit for each regular file surveyed, from the lowest: those that the
     * receiver holds, and those whose hashes it wants. */
    TRANSFER_HELD,
    TRANSFER_CONTENTS, /* u64 bytes in the files to come, u64 files left out as held */
    TRANSFER_ITEM,     /* item; in a survey also u64 the hash of its contents, or 0 */
    TRANSFER_LINK,     /* item, string the path of an earlier name of this regular file */
    TRANSFER_DATA,     /* u64 offset; the rest is data. What no DATA covers is a hole */
    TRANSFER_END,      /* of a file: u64 its size, which may have shrunk */
    TRANSFER_RULE,     /* u8 transfer_rule, string */
    TRANSFER_ASK,
    TRANSFER_NOTE, /* u8 transfer_note, string path */
};

enum transfer_note {
    /* What a dry run would do. */
    NOTE_ADD = 'A',
    NOTE_REPLACE = 'M',
    NOTE_DELETE = 'D',
    /* Why a transfer is refused. */
    NOTE_NEWER = 'n',
    NOTE_REPOSITORY = 'r',
    NOTE_NOT_EMPTY = 'e',
    /* From the sender of an outline: git tracks this file, or something in this directory. */
    NOTE_TRACKED = 't',
};

enum transfer_direction {
    TRANSFER_PUSH = 1,
    TRANSFER_PULL,
};

enum {
    TRANSFER_VERSION = 2,
    TRANSFER_MESSAGE_MAX = 8 << 20,
    TRANSFER_FILES_MAX = 50000000, /* so that HELD fits */
};

/* The bits of a mode that travel: no set-id bit does. */
#define TRANSFER_MODE (S_IFMT | S_ISVTX | ACCESSPERMS)

static inline bool type_travels(mode_t mode)
{
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode);
}

/* The host's own checks on what it sends and receives. */
struct transfer_guard {
    /* A sentence that says why `path` must not even be looked at, or NULL. May be NULL. */
    const char *(*bars)(const char *path);

    /* These three are all set or all NULL. */
    /* A sentence that says why an item must not be received into `folder`, or NULL. */
    const char *(*rejects)(const struct folder *folder, const struct item *item);
    /* Whether `inspect` may change the contents of a regular file with that name. */
    bool (*rewrites)(const struct folder *folder, const char *name);
    draft_check_fn *inspect;
};

struct wire {
    int fd;
    struct buf in, out;
    const struct stat *helper;     /* the helper's directory, at its own end */
    volatile sig_atomic_t stopped; /* for a signal handler to set */
    bool is_broken;                /* the error was the channel's, not a file's */

    bool speaks_version_1;
    struct transfer_rules rules;
    const struct transfer_guard *guard; /* NULL in the sandbox */

    /* For the sender of an outline. It gives 1, 0 or -1. */
    int (*is_tracked)(const char *path, struct error *err);

    struct tally {
        uint64_t total_bytes, bytes; /* of the files that are sent */
        uint64_t files;              /* sent or held */
    } tally;
    /* These are NULL in the sandbox, whose notes go to the other end. */
    void (*progressed)(const struct wire *wire);
    void (*left_out)(const char *path, const char *why);
    void (*noted)(enum transfer_note note, const char *path);
};

void wire_free(struct wire *wire);
#define cleanup_wire __attribute__((cleanup(wire_free)))

/* Adds a message with no body to wire->out. */
void wire_put(struct wire *wire, enum transfer_message type);
int wire_flush(struct wire *wire, struct error *err);
/* Flushes if enough output is waiting to be worth a write. */
int wire_pace(struct wire *wire, struct error *err);
/* The message is valid until the next call. Notes on the way are passed to wire->noted. */
int wire_next(struct wire *wire, struct message *message, struct error *err);
/* Waits for the other end to finish, with nothing more to say. */
int wire_await_end(struct wire *wire, struct error *err);
void wire_count(struct wire *wire, uint64_t bytes);
#define wire_protocol_error(err) error_set(err, EPROTO, "the other end broke the transfer protocol")

/* If not, no item's path need be built, which in a deep tree costs more than the copying. */
bool wire_filters_paths(const struct wire *wire);
/* Whether the guard bars `path`. With `tells`, the user hears why. */
bool wire_bars(const struct wire *wire, const char *path, bool tells);
#define NOT_COPIED "sockets and devices are not copied"

/* send.c: the directory or regular file at `path`, which may be a link to one. */
int transfer_send(struct wire *wire, const char *path, struct error *err);

/*
 * receive.c: a directory is merged into `path`. A file becomes `path`, or `name` in it if that is a
 * directory or ends in a slash. Whatever is sent, nothing else is written but missing parents.
 */
int transfer_receive(struct wire *wire, const char *path, const char *name, struct error *err);
