/* The caller's terminal. */
#pragma once

#include <sys/ioctl.h>

/* 24 by 80 if there is none, or it does not say. */
struct winsize terminal_size(void);
/* Keys come one by one, unechoed and with no special meaning. Does nothing without a terminal. */
void terminal_make_raw(void);
/* Also happens at exit. */
void terminal_restore(void);
