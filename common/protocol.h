/*
 * What the daemon and the guest helper say to each other.
 *
 * The guest speaks first, with GUEST_GREETING; anything before it is a login script's noise. The
 * daemon sends HELLO, the guest answers WELCOME, and from then on the stream belongs to a mux.
 * A running helper may be older than the daemon: add services, message types and trailing fields,
 * and change none.
 */
#pragma once

#include "common/pack.h"

#define GUEST_GREETING "\nsbxfs-guest speaks 1\n"

/* In the helper's directory. Whatever has the prefix is the helper's, and nothing else is. */
#define GUEST_PREFIX "sbxfs-"
#define GUEST_SOCKET GUEST_PREFIX "socket"
#define GUEST_LOCK GUEST_PREFIX "lock" /* held by the supervisor */
#define GUEST_LOG GUEST_PREFIX "log"
#define GUEST_ENV GUEST_PREFIX "env"
#define GUEST_RUNS GUEST_PREFIX "runs"
#define GUEST_CHECKPOINTS GUEST_PREFIX "checkpoints"
#define GUEST_SERVER_LOCK GUEST_PREFIX "gate" /* held by the WebSocket server */
#define GUEST_KEY GUEST_PREFIX "key" /* which admits a client that sends this, in the header: */
#define GUEST_KEY_HEADER "X-Sbxfs-Key"

enum handshake {
    /* u64 client, u64 session, u64 bytes received, u32 ms to outlive the stream, u32 flight limit,
     * u64 the client's clock. A new session ends the client's older one. */
    HANDSHAKE_HELLO = 1,
    /* u8 whether the session was known and goes on, u64 bytes received. */
    HANDSHAKE_WELCOME,
};

enum {
    HANDSHAKE_MAX = 4096
};

/*
 * If the stream is a Unix socket all the way, the daemon may send another socket with or before the
 * opening of a worker's channel. That socket holds the channel's id, as a u32. The guest accepts it
 * by sending one byte on it and giving the channel no credit, and the worker's bytes then go over
 * the socket. Credit means that the offer did not arrive, or was not understood.
 */

/* The guest's services, as "arguments -> result". A list is strings that each end in NUL. */

/* string workspace, u64 open files, u64 file size, u64 processes (limits for runs; 0 for none),
 * u8 whether to replace the environment, bytes list of NAME=VALUE
 * -> string workspace, bytes list of KEY=VALUE measured inside, and perhaps bytes list of the
 * names in common/helper_features.c. First in every session. */
#define SERVICE_SETUP "setup"
/* bytes list of NAME=VALUE. Each joins the environment of later runs, or replaces its namesake. */
#define SERVICE_VARIABLES "variables"
/* u32 port. The channel is a TCP connection to it on the sandbox's loopback. */
#define SERVICE_DIAL "dial"

/* u64 least -> u64 a run number that no client has been given. */
#define SERVICE_RESERVE "reserve"
/* run_spec. Answers once it has started or is queued in its shell. The same token again succeeds
 * and starts nothing; another gets EALREADY. A run that cannot start gets the error and, where the
 * disk allows, a spool that ends as failed. */
#define SERVICE_START "start"
/* The channel carries index_entry messages: what there is, INDEX_CURRENT, then each change. */
#define SERVICE_INDEX "index"
/* string run, u64 stdout held, u64 stderr held, and perhaps u64 its token and u8 whether the caller
 * of a transient run has left, which erases its output and hangs it up. The channel carries the
 * run's spool_record messages from the first, less any output records wholly held already, and
 * closes after SPOOL_DONE. It may be opened right behind the start. ENOENT for an unknown run. */
#define SERVICE_SPOOL "spool"
/* string run ("" for all), u64 ms between SIGTERM and SIGKILL (0 for SIGKILL at once), string why
 * the run has failed, if that is the cause, and perhaps u64 its token, which spares another run of
 * that name. Answers once their spools are done, or ETIMEDOUT. */
#define SERVICE_KILL "kill"
/* string run, u32 signal. */
#define SERVICE_SIGNAL "signal"
/* string run, u32 rows, u32 columns. */
#define SERVICE_RESIZE "resize"
/* string run, bytes input. Answers once the run's standard input has taken all of it. */
#define SERVICE_INPUT "input"
/* string run. Ends its standard input, behind any input that is waiting. */
#define SERVICE_EOF "eof"
/* string run, and perhaps u64 its token. Deletes its spool: EBUSY unless it is done, success if it
 * is unknown or another has its name. */
#define SERVICE_REMOVE "remove"
/* string run -> u64 user and u64 system microseconds, u64 resident bytes, u32 processes: now. */
#define SERVICE_USAGE "usage"
/* string shell, u64 grace as for kill. Ends the shell and its runs. */
#define SERVICE_KILL_SHELL "kill-shell"

/* What the guest takes ahead on each of the channels below; a later helper may take more. */
#define WORKER_WINDOW (16 * MIB)

/* The channel carries the file protocol. */
#define SERVICE_FILES "files"
/* The channel joins `sbxfs push` or `pull` to its other half; the daemon only passes bytes. */
#define SERVICE_TRANSFER "transfer"

/* string name, for each of these four. Checkpoint NAME is the tree GUEST_CHECKPOINTS/NAME/tree. */
#define SERVICE_CHECKPOINT "checkpoint"
#define SERVICE_RESTORE "restore"
#define SERVICE_DROP_CHECKPOINT "drop-checkpoint"
#define SERVICE_CHANGES "changes" /* the channel carries the text of changes/NAME */
/* string "", u8 1 -> a list of "NAME TIME TOKEN": when each was taken, and the token of its run or
 * 0. Without the u8, or from an older helper, a list of names. */
#define SERVICE_CHECKPOINTS "checkpoints"
/* string name, bytes list of paths (none for all) -> error: why it cannot be undone, if so. It
 * stops when its channel closes, and runs that are started meanwhile wait. */
#define SERVICE_RESTORE_PATHS "restore-paths"
/* u8 whether to stay open. EBUSY during a restore. If it stays open it sends one byte, and restores
 * are refused until it is closed. */
#define SERVICE_HOLD_RESTORES "hold-restores"
/* The channel carries a byte whenever the list of checkpoints may have changed. */
#define SERVICE_WATCH_CHECKPOINTS "watch-checkpoints"
/* Answers once the checkpoints of the runs that have started or ended so far are taken. */
#define SERVICE_AWAIT_CHECKPOINTS "await-checkpoints"

enum index_entry {
    INDEX_RUN = 1, /* string id, u64 token, perhaps u32 flags; in the order of their starts */
    INDEX_SHELL, /* string name, u8 shell_status, string directory, bytes list of exported names */
    INDEX_CURRENT,
};

enum shell_status {
    SHELL_IDLE,
    SHELL_BUSY,
    SHELL_DEAD
};

enum run_flag {
    RUN_ARGV = 1 << 0, /* the command is a list of arguments, not a script */
    RUN_STDIN_PIPE = 1 << 1,
    RUN_LOGIN = 1 << 2,
    RUN_INHERIT = 1 << 3,   /* beside its shell, not in it */
    RUN_KILLED = 1 << 4,    /* before it was sent: its process gets SIGKILL before the exec */
    RUN_ATTENDED = 1 << 5,  /* its status goes to its own caller, so it displaces no job */
    RUN_TRANSIENT = 1 << 6, /* its output is kept only for its caller, and other mounts ignore it */
    RUN_MERGED = 1 << 7,    /* its stderr is its stdout */
    RUN_CHECKPOINT = 1 << 16, /* the workspace is saved at its start and at its end */
};

/* Decoded fields point into the message. */
struct run_spec {
    const char *id;
    uint64_t token; /* chosen by the client, to tell a resent start from a rival one */
    uint32_t flags;
    struct span command;
    struct span env; /* a list of NAME=VALUE; in a spool, of names alone */
    const char *cwd;
    const char *shell;
    uint64_t timeout_ms;    /* 0 for none */
    uint64_t output_limit;  /* of both streams together */
    uint32_t rows, columns; /* 0 for no terminal */
    const char *user;       /* USER[:GROUP]; "" for the helper's own, and in an older spec */
};

void put_run_spec(struct buf *out, const struct run_spec *spec);
void get_run_spec(struct reader *in, struct run_spec *spec);

enum {
    STDOUT,
    STDERR,
    STREAMS
};

/* Times are nanoseconds since 1970. A hash is XXH3-64 of a stream from its first byte. */
enum spool_record {
    SPOOL_BEGIN = 1, /* run_spec */
    SPOOL_STARTED,   /* u64 time, u32 pid */
    SPOOL_OUTPUT,    /* u8 stream, u64 offset, u64 hash to this record's end; the rest is output */
    SPOOL_END,       /* run_end, stream_totals: the first process has ended. Exactly one */
    SPOOL_DONE,      /* stream_totals, and perhaps a string: why output after the end was cut off.
                      * Every process is gone, and this is the last record */
    SPOOL_REMOVED,   /* in place of SPOOL_BEGIN: the run was removed, and its output with it */
};

#define SPOOL_RECORD_MAX (4 * MIB)

enum outcome {
    OUTCOME_EXITED = 1, /* by itself, or of a signal that no kill sent */
    OUTCOME_KILLED,
    OUTCOME_TIMED_OUT,
    OUTCOME_FAILED,
    OUTCOME_LOST,
};

struct run_end {
    int64_t time;
    uint8_t outcome;
    uint8_t exit;   /* 128+N for signal N; means nothing if it failed or was lost */
    uint8_t signal; /* 0 if none ended it */
    const char *reason;
    uint64_t user_us, system_us, peak_bytes;
    uint32_t processes_left;
};

void put_run_end(struct buf *out, const struct run_end *end);
void get_run_end(struct reader *in, struct run_end *end);

struct stream_totals {
    uint64_t size[STREAMS], hash[STREAMS];
};

void put_stream_totals(struct buf *out, const struct stream_totals *totals);
void get_stream_totals(struct reader *in, struct stream_totals *totals);

/* The next string of a list, or NULL at its end. */
const char *list_next(struct span *list);
void list_add(struct buf *list, const char *text);
