/* What the parts of the helper share. */
#pragma once

#include "common/mux.h"
#include "common/protocol.h"

extern struct guest {
    const char *path; /* the helper's directory, absolute */
    int dir;
    char *workspace; /* absolute; NULL until the first setup, and no other service runs before */
    struct buf env;  /* the sandbox's own variables, a list of NAME=VALUE */
    struct {
        uint64_t open_files, file_size, processes; /* 0 for none */
    } run_limits;
    uint64_t inherited_open_files; /* the soft limit, before the supervisor raised its own */
    int run_ends;                  /* in a worker: gives the token of each run that ends */
} guest;

/* Runs in the supervisor, so it must not block. Accepts or closes the channel before it returns. */
typedef void service_fn(struct channel *channel, struct reader *args);

/*
 * Runs in a process of its own, with SIGPIPE ignored and of the supervisor's descriptors only
 * guest.dir, and may block. `fd` is a socket that carries the channel's bytes, and ends with it.
 */
typedef int worker_fn(int fd, struct reader *args, struct buf *result, struct error *err);

/* Closes the channel if `args` was short, and says so. */
bool refuse_bad_args(struct channel *channel, const struct reader *args);

/* services.c */
void serve_channel(struct channel *channel, const char *name, struct reader *args);

/* setup.c */
service_fn setup_service, variables_service;
void load_environment(void);

/* dial.c */
service_fn dial_service;

/* workers.c */
struct worker_options {
    /* Called once, when the worker has answered or is dead, and so can change nothing more. */
    void (*ended)(void *context, const struct error *err);
    void *context;
    bool dies_with_channel;
};

/* `channel` is NULL for work that no mount has asked for. */
void start_worker(struct channel *channel, struct reader *args, worker_fn *work,
                  const struct worker_options *spec);
void serve_in_worker(struct channel *channel, struct reader *args, worker_fn *work);
/* Writes it to each worker's guest.run_ends. One that is behind in reading misses it. */
void tell_workers_of_end(uint64_t token);

/* session.c: takes a connection that the supervisor has accepted. */
void connection_start(int socket);
bool is_anyone_connected(void);
/* The socket that the daemon has offered for this channel's bytes, or -1. */
int take_offered_socket(const struct channel *channel);

/* The helper's commands. Each has its arguments, from the directory on, and gives 0 or -1. */
typedef int command_fn(char **args, struct error *err);
command_fn serve_command, relay_command, stop_command, erase_command, idle_command, listen_command,
    hold_command;

/* supervisor.c */
int open_guest_dir(const char *path, struct error *err);
int guest_socket(bool listens);
_Noreturn void supervise(int listener);

/*
 * relay.c: a socket to the supervisor of `path`, which is started if there is none. Send it one
 * byte, and it greets.
 */
int reach_supervisor(const char *path, struct error *err);
