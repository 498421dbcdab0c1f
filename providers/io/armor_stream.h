/* The daemon's end of common/armor.h. */
#pragma once

#include "common/armor.h"
#include "providers/io/stream.h"

/* It takes `text`, which begins with ARMOR_GREETING. */
struct stream *armor_stream(struct stream *text);
