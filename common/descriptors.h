/* Unix sockets: the descriptors that travel with their bytes, and room for bulk data. */
#pragma once

#include "common/buf.h"

#include <sys/socket.h>

enum {
    DESCRIPTORS_MAX = 2
};

/* As send. The descriptors go with the first byte, and stay open here. */
ssize_t send_with_descriptors(int socket, struct span bytes, const int *fds, size_t count);
/* As recv. It fills all of `fds`, with -1 for each that did not come. */
ssize_t receive_with_descriptors(int socket, void *bytes, size_t len, int fds[DESCRIPTORS_MAX]);

/* Asks for room to send several frames at once. The kernel may give less, which costs only speed.
 */
static inline void widen_socket(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ MIB }, sizeof(int));
}
