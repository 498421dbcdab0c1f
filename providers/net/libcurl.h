/*
 * libcurl is loaded when it is first needed. It brings thirty libraries with it, and linking them
 * would add 6 ms to every use of the command: more than a whole run takes.
 */
#pragma once

#include "common/error.h"

#include <curl/curl.h>

/* clang-format off */
#define LIBCURL_FUNCTIONS(X)                                                                       \
    X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_recv) X(easy_send) X(easy_setopt)          \
    X(easy_strerror) X(free) X(getdate) X(multi_add_handle) X(multi_assign) X(multi_cleanup)       \
    X(multi_info_read) X(multi_init) X(multi_remove_handle) X(multi_setopt) X(multi_socket_action) \
    X(slist_append) X(slist_free_all) X(url) X(url_cleanup) X(url_get) X(url_set)
/* clang-format on */

#define LIBCURL_POINTER(name) __typeof__(curl_##name) *(name);
extern struct libcurl {
    LIBCURL_FUNCTIONS(LIBCURL_POINTER)
} curl;

/* Fills in `curl`, once. */
int load_libcurl(struct error *err);
