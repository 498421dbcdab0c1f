/* One question to the kernel over netlink, which answers without waiting. */
#pragma once

#include "common/buf.h"

#include <linux/netlink.h>

#define BYTES_OF(object) ((struct span){ (const char *)&(object), sizeof(object) })

int netlink_open(int protocol);
void netlink_add_attribute(struct buf *body, uint16_t type, struct span value);
/*
 * Sends `body` as a request, and fills `answer` with the start of the reply, unless it is NULL and
 * `flags` has NLM_F_ACK. Gives -1, with the kernel's errno, for a refusal.
 */
int netlink_ask(int fd, uint16_t type, uint16_t flags, struct span body, void *answer, size_t size);
