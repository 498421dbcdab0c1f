/* What each control file takes, and what it sets in motion. */
#pragma once

#include "fs/control.h"
#include "providers/sandbox/lifecycle.h"

#define VERB(function, text)                                                                       \
    .mode = S_IFREG | 0600, .type = &control_file, .verb = (function), .usage = (text)
#define ORDER(function, text, which_verb) VERB(function, text), .which = (which_verb)
#define KILL_ROW "kill", VERB(kill_runs, "kill | term [GRACE]")

/* words.c */
/* Refuses the command, with its usage. */
int misused(const struct command *command, struct error *err);
bool says(const struct command *command, size_t index, const char *word);
/* Nothing, the verb's own name, or `also`. */
int check_bare(const struct command *command, const char *also, struct error *err);
int check_one_name(const struct command *command, const char *what, struct error *err);

/* run.c: of a run, a shell or the whole sandbox, by where the file is. */
verb_fn kill_runs;

/* sandbox.c: gives the sandbox the order that the command's row names. */
int give_order(struct command *command, struct order order);

/* own.c: a line for each that a sandbox has. */
void render_own_verbs(const struct provider *provider, struct buf *out);
