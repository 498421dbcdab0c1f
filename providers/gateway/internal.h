/* What the daemon's files of the gateway share. */
#pragma once

#include "journal/events.h"
#include "providers/gateway/gateway.h"
#include "providers/gateway/policy.h"
#include "providers/gateway/wire.h"
#include "providers/link/link.h"

/* A sandbox has one from when it is first given a rule, a reach or a secret. */
struct sandbox_gateway {
    struct sandbox *sandbox;
    struct options in_force; /* the options that `policy` was made from */
    struct policy policy;
    char *authority; /* its key and certificate in PEM; NULL until there is a secret */
    bool is_closed;

    /* carry.c */
    struct carried *carried;
    size_t offer_count, connection_count;
    uint64_t next_due_ms; /* when the next connection would come, at the steady rate */
    struct timer throttle;

    /* process.c */
    struct gateway_process *process;

    /* journal.c */
    struct event_log log;
    struct open_visit *open_visits;
    json_t *refusals; /* the latest hosts that were refused, newest first */
    uint64_t refused;
};

/* options.c */

extern const struct option_def gateway_options[];
bool is_gateway_option(const struct option_value *option);
int gateway_check(const struct provider *provider, struct options *options, struct error *err);
int gateway_check_changes(const struct sandbox *sandbox, struct options *changes,
                          struct error *err);
/* Turns the edits among them, such as allow+=RULE, into the lists that they make. */
int gateway_fold_edits(struct options *options, struct error *err);
int policy_from_options(struct policy *policy, const struct options *options, struct error *err);
/* What is known of the network that the provider gives it: "none", "outbound", "host" or "". */
const char *own_network(const struct sandbox *sandbox);

/* helper.c */

/* Bits of enum gateway_flag. */
unsigned gateway_flags_of(const struct sandbox_gateway *gateway);
/* Gives the helper the present settings, and offers it channels. */
void gateway_tell_helper(struct sandbox_gateway *gateway, struct op *op);

/* carry.c */

void carry_offer_channels(struct sandbox_gateway *gateway);
/* Resets every connection, and withdraws the offers. */
void carry_stop(struct sandbox_gateway *gateway, const struct error *why);

/* process.c */

/* The path of sbxfs-gateway, or NULL. */
const char *gateway_program(struct error *err);
/* A channel for one connection. It starts the program if need be. */
struct channel *process_open_connection(struct sandbox_gateway *gateway,
                                        const struct channel_ops *ops, void *owner,
                                        struct error *err);
/* Finishes `op` when nothing is open that the present policy forbids. It cannot fail. */
void process_update(struct sandbox_gateway *gateway, struct op *op);
/* Ends the program and its connections, later in this turn of the loop. */
void process_stop(struct sandbox_gateway *gateway, const struct error *why);

/* journal.c */

int network_journal_make(struct sandbox_gateway *gateway, struct error *err);
uint64_t network_journal_bytes(const struct sandbox *sandbox);
/* Takes a record from the program. False if it is malformed. */
bool network_journal_note(struct sandbox_gateway *gateway, struct message *record);
/* For a connection that never got as far as the program. */
void network_journal_refuse(struct sandbox_gateway *gateway, const char *verdict,
                            const struct error *why);
/* Writes the last line of each connection that is still open. */
void network_journal_cut(struct sandbox_gateway *gateway, const struct error *why);
