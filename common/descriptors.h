/* Descriptors that travel with bytes over a Unix socket. */
#pragma once

#include "common/buf.h"

enum {
    DESCRIPTORS_MAX = 2
};

/* As send. The descriptors go with the first byte, and stay open here. */
ssize_t send_with_descriptors(int socket, struct span bytes, const int *fds, size_t count);
/* As recv. It fills all of `fds`, with -1 for each that did not come. */
ssize_t receive_with_descriptors(int socket, void *bytes, size_t len, int fds[DESCRIPTORS_MAX]);
