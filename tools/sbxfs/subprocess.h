/* Another subcommand, run in a process of its own. */
#pragma once

#include "common/buf.h"

/*
 * From here on, a signal that would end this process interrupts its calls instead. HUP and TERM go
 * on to the subcommand that is running; INT and QUIT reach that from the terminal.
 */
void subprocess_catch_signals(void);
/* The last such signal, or 0. It is forgotten, unless it was HUP or TERM. */
int subprocess_take_signal(void);

/*
 * `args` follow "sbxfs", and end in NULL. Gives its exit status. With `output`, it gets no input,
 * its standard output is collected there, and its complaints are dropped.
 */
int subprocess_run(const char *const *args, struct buf *output);
#define SUBCOMMAND(...) subprocess_run((const char *const[]){ __VA_ARGS__, NULL }, NULL)
