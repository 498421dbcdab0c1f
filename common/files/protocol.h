/*
 * The file protocol, on a SERVICE_FILES channel. The channel's arguments are its first bytes.
 *
 * The worker serves requests in order, and ends each with ANSWER_DONE. All that it says is true
 * when it is said, and whatever changes later is reported later, so the daemon applies answers in
 * the order in which they come.
 *
 * A running helper may be older than the daemon: add requests, answers, bits and trailing fields,
 * and change none. An unknown request gets EOPNOTSUPP; all else that is unknown is ignored.
 */
#pragma once

#include "common/pack.h"

#include <sys/stat.h>

#define FILE_DATA_MAX (1 * MIB) /* in one read or write */
#define FILE_MESSAGE_MAX (FILE_DATA_MAX + 256 * KIB)
#define FILE_PATH_MAX (64 * KIB)
#define FILE_SMALL (256 * KIB) /* a file up to this size travels whole */

enum file_root {
    ROOT_WORKSPACE,
    ROOT_SYSTEM,
    ROOT_CHECKPOINT,
};

/*
 * A request starts with its target: u64 handle or, after a 0 there, u8 file_root, string
 * checkpoint, string path, u64 id, u32 birth. No link in a path is followed. The answer is ESTALE
 * unless the path leads to the file with that id and birth; an id of 0 takes any.
 *
 * The rest is given as "arguments -> result". Handles are chosen by the daemon.
 */
enum file_request {
    FILE_SETTLE = 1, /* -> attr, behind every event so far */
    FILE_STAT,       /* -> attr */
    FILE_STATFS,     /* -> u64 block size, blocks, free, available, files, free files, name limit */
    FILE_UNWATCH,    /* no target; u32 watch */

    /* Of a directory. It is listed if it has at most `most` entries, and so are directories below
     * it, breadth first, up to `spare` entries in all. */
    FILE_LIST,   /* u32 most, u32 spare */
    FILE_LOOKUP, /* u32 most, u32 spare, string name, u8 whether to pin -> attr, attr of the name */
    FILE_FETCH,  /* string name...; ANSWER_CONTENT for those that are small and readable */
    /* Each of the next five may end in a u8 that says whether root asks. If so, a directory that
     * the worker owns takes the change even if it is read-only. */
    FILE_CREATE, /* string name, u32 mode, u32 file_open, u64 handle -> attr, attr of the name */
    FILE_MAKE,   /* string name, u32 mode, string link -> attr, attr of the name, u8 is empty */
    FILE_LINK,   /* string name, target -> attr, attr of the name */
    FILE_REMOVE, /* string name, u8 is a directory -> attr */
    /* string name, target, string new name, u32 renameat2's flags
     * -> attr, attr of the other directory, attr of the new name */
    FILE_RENAME,

    FILE_SETATTR,     /* u32 file_set, u32 mode, u64 size, time atime, time mtime -> attr */
    FILE_GETXATTR,    /* string name -> the value */
    FILE_LISTXATTR,   /* -> a list of names */
    FILE_SETXATTR,    /* string name, bytes value, u32 setxattr's flags -> attr */
    FILE_REMOVEXATTR, /* string name -> attr */
    FILE_OPEN,        /* u32 file_open, u64 handle -> attr, u8 whether the content follows */
    FILE_SYNC,        /* u8 data only; of a handle or a directory */

    /* Of a handle. */
    FILE_CLOSE,
    FILE_READ,     /* u64 offset, u32 length -> the bytes */
    FILE_WRITE,    /* u64 offset or FILE_APPEND; the rest is data -> attr */
    FILE_ALLOCATE, /* u32 fallocate's mode, u64 offset, u64 length -> attr */
    FILE_SEEK,     /* u64 offset, u8 for a hole and not for data -> u64 offset */
    FILE_COPY,     /* u64 offset, u64 source handle, u64 its offset, u64 length -> attr, u64 done */

    /* u64 owner, u8 file_lock, u64 start, u64 length (0 for all). None of them waits. */
    FILE_FLOCK,
    FILE_LOCK,
    FILE_TEST_LOCK, /* -> u8 file_lock, u64 start, u64 length of one that is in the way */
};

#define FILE_APPEND UINT64_MAX

enum file_answer {
    ANSWER_DONE = 1, /* u32 errno; the rest is the result */
    ANSWER_BUSY,     /* the worker is getting on with it */
    ANSWER_FOLDER,   /* string path below the target, attr: its listing begins */
    ANSWER_ENTRY,    /* string name, attr */
    ANSWER_LISTED,   /* that was all of them */
    ANSWER_CONTENT,  /* string name, attr; the rest is the whole file */
    /* u32 watch, string name ("" for the watched file itself), u32 file_event, string the name that
     * it had in the same directory, u8 whether it came about while the request was carried out */
    ANSWER_EVENT,
    ANSWER_OVERFLOW, /* events were lost */
    /* u64 a run's token, attr of the workspace: what FILE_SETTLE would say, unasked, once that run
     * has ended. It saves a round trip, and may not come. */
    ANSWER_SETTLED,
};

enum file_event {
    EVENT_CREATED = 1 << 0,
    EVENT_DELETED = 1 << 1, /* or moved away */
    EVENT_MOVED_HERE = 1 << 2,
    EVENT_MODIFIED = 1 << 3,
    EVENT_CLOSED = 1 << 4, /* after it was open for writing: all that a write through a map shows */
    EVENT_ATTRIB = 1 << 5,
    EVENT_UNWATCHED = 1 << 6,
    EVENT_OF_FOLDER = 1 << 7,

    EVENTS_OF_NAME = EVENT_CREATED | EVENT_DELETED | EVENT_MOVED_HERE,
    EVENTS_OF_DATA = EVENT_MODIFIED | EVENT_CLOSED,
};

enum file_open {
    OPEN_READ = 1 << 0,
    OPEN_WRITE = 1 << 1,
    OPEN_TRUNCATE = 1 << 2,
    OPEN_EXCLUSIVE = 1 << 3,
    OPEN_FETCH = 1 << 4, /* send the content, if it is small */
};

enum file_set {
    SET_MODE = 1 << 0,
    SET_SIZE = 1 << 1,
    SET_ATIME = 1 << 2,
    SET_MTIME = 1 << 3,
    SET_ATIME_NOW = 1 << 4,
    SET_MTIME_NOW = 1 << 5,
};

enum file_lock {
    LOCK_NONE,
    LOCK_SHARED,
    LOCK_EXCLUSIVE,
};

enum attr_flag {
    /* The lowest three are access(2)'s: what the worker may do with it. */
    ATTR_ACCESS = R_OK | W_OK | X_OK,
    ATTR_OWNED = 1 << 3,   /* it may change the mode and the times */
    ATTR_LOCAL = 1 << 4,   /* the sandbox's kernel has an event for each change to it */
    ATTR_UNKNOWN = 1 << 5, /* stat failed: this is only what the directory says */
};

struct attr {
    uint64_t id;    /* of the inode, across file systems; never 0 */
    uint32_t birth; /* tells apart files that have had one id, where the file system can */
    uint32_t mode;  /* 0 if there is no such file */
    uint32_t links;
    uint32_t watch; /* 0 says nothing: a watch lasts until EVENT_UNWATCHED */
    uint32_t device;
    uint32_t flags;
    uint64_t size, blocks;
    struct timespec atime, mtime, ctime;
    const char *link; /* a symbolic link's target; decoded, it points into the message */
};

void put_time(struct buf *out, struct timespec time);
struct timespec get_time(struct reader *in);
void put_attr(struct buf *out, const struct attr *attr);
/* Sets in->bad, too, for what no file can have. */
void get_attr(struct reader *in, struct attr *attr);
/* Sets in->bad unless it can be the name of a directory's entry. */
const char *get_name(struct reader *in);
bool is_entry_name(struct span name);
/* Takes the first part off a path. */
struct span path_next(struct span *path);
