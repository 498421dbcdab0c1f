/*
 * A program that works through a tree sends its next request within microseconds of each answer,
 * and to wake a sleeping processor can take longer than the request does. So after a request the
 * loop goes on polling for a moment, for as long as that pays.
 */
#pragma once

/* A request, or an answer that one waits for, has just been dealt with. */
void poll_briefly(void);
