/* The daemon's account of itself, on standard error. Any thread may write to it. */
#pragma once

#include "common/error.h"

enum log_level {
    LOG_ERRORS,   /* what has nobody else to go to */
    LOG_ACTIONS,  /* verbs, calls to providers, links, events */
    LOG_REQUESTS, /* from the kernel, and to the guest */
};

#define LOG_LEVELS "errors|actions|requests"
#define LOG_FILE "daemon.log"

extern _Atomic enum log_level log_level;

/* One line, whatever the arguments hold. As in an error's sentence, none may be a secret. */
void log_line(const char *format, ...) printf_like(1, 2);
void log_vline(const char *format, va_list args) printf_like(1, 0);

#define log_action(...) (log_level >= LOG_ACTIONS ? log_line(__VA_ARGS__) : (void)0)
#define log_request(...) (log_level >= LOG_REQUESTS ? log_line(__VA_ARGS__) : (void)0)

/* "ok", or the sentence. */
static inline const char *log_outcome(const struct error *err)
{
    return err && err->code ? err->text : "ok";
}

/* Opens LOG_FILE to append, after setting a full one aside. */
int log_open(const char *state_dir, struct error *err);
/* Makes what log_open gave standard output and error, and from now on keeps it bounded. */
void log_take_over(const char *state_dir, int fd);
/* The file, or NULL if standard error is someone else's. */
const char *log_path(void);
