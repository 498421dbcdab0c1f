/* A guest that is honest but for one lie. */
#pragma once

#include "common/files/protocol.h"
#include "common/gateway.h"
#include "common/hash.h"
#include "common/mux.h"
#include "common/protocol.h"

/* One channel. */
struct talk {
    XXH3_state_t hash; /* of a run's stdout */
    uint64_t size;
    struct channel *channel;
    char run[64];
    uint64_t turn; /* how often the lie has been told here */
    struct buf partial;
    struct message request; /* of files: the last */
};

/* Adds what the channel is to carry. */
typedef void say_fn(struct talk *talk, struct buf *out);

/* Besides the guest's services. */
#define AT_WELCOME "welcome"

enum manner {
    ONCE,
    ENDLESSLY, /* whenever there is room */
    RAW,       /* past the mux, straight into the stream */
    RAW_ENDLESSLY,
    AS_RESULT,
    THEN_FAILING, /* once, and then the channel is closed with an error */
};

/* A table of these ends with an empty row. */
struct lie {
    const char *name;
    const char *service; /* the index lies from the first `reserve` on */
    say_fn *say;         /* in place of the truth; NULL for no answer */
    enum manner manner;
    enum file_request request; /* the one that is lied about, of SERVICE_FILES */
    say_fn *spool; /* for the runs that an index makes up; again while it leaves the channel open */
};

extern const struct lie *lie, link_lies[], run_lies[], file_lies[], gateway_lies[];

/* main.c */
void tell_lie(struct talk *talk);
void talk_write(struct talk *talk, struct span bytes);
/* The header of a frame of the mux. */
void put_frame(struct buf *out, uint32_t len, uint8_t type, uint32_t channel);

enum frame_type {
    FRAME_OPEN = 1,
    FRAME_DATA,
    FRAME_CLOSE = 5,
    FRAME_ACK = 7,
};

/* runs.c */
extern uint64_t started_token;
void true_spool(struct talk *talk, struct buf *out);

/* files.c */
void serve_files(struct talk *talk, struct span bytes);
