#pragma once

#include "providers/guest/guest.h"

worker_fn files_worker;
