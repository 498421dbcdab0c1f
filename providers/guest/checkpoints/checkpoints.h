#pragma once

#include "providers/guest/guest.h"

worker_fn checkpoint_worker, restore_worker, drop_checkpoint_worker, changes_worker,
    checkpoints_worker;
