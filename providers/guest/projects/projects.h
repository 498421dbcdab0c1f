/* The helper's side of common/projects.h. */
#pragma once

#include "common/projects.h"
#include "providers/guest/guest.h"

worker_fn project_worker, compare_worker, read_files_worker;
