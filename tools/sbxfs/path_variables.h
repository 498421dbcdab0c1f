#pragma once

#include "common/error.h"

/* Makes the relative paths in providers' variables absolute, since the daemon works from "/". */
int anchor_path_variables(struct error *err);
