/* Who is at the other end of a TCP connection within this machine. */
#pragma once

#include "common/error.h"

/*
 * For an accepted IPv4 connection on loopback: succeeds if the client's socket belongs to this
 * process's user or to root. It also fails when the kernel cannot say.
 */
int check_client_is_ours(int connection, struct error *err);
