/* Text of any length, in pieces that a model can take. Each adds to the call's result. */
#pragma once

#include "tools/mcp/call.h"

enum {
    PAGE_BYTES = 24000
};

#define OFFSET_PARAMETER                                                                           \
    {                                                                                              \
        "offset", PARAMETER_COUNT, "The byte to start at, to go on where a result was cut."        \
    }

/* One page from the call's `offset`, and how to get the next. Gives its end, or -1 and errno. */
int64_t add_page(struct tool_call *call, int fd, bool as_base64);
/* The start and the end of a run's output, and how to get the rest. Gives 0, or -1 and errno. */
int add_both_ends(struct tool_call *call, int fd, const char *run);
