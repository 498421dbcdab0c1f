#pragma once

#include "common/error.h"

/* Gives up what the gateway never needs, in case a flaw in a parser lets a sandbox run code in it.
 */
int confine(struct error *err);
