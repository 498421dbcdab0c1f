#pragma once

#include "providers/guest/guest.h"

worker_fn transfer_worker;
