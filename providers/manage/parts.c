/* The parts that every sandbox has, but for the cache of its files, which fs/ adds. */
#include "providers/manage/parts.h"

#include "providers/checkpoints/checkpoint.h"
#include "providers/gateway/gateway.h"
#include "providers/ports/forward.h"
#include "providers/projects/part.h"
#include "providers/runs/part.h"
#include "providers/sandbox/part.h"

void parts_register(void)
{
    part_register(&helper_part);
    part_register(&ports_part);
    part_register(&gateway_part); /* before any part whose link_up may start a run */
    part_register(&runs_part);
    part_register(&checkpoints_part);
    part_register(&projects_part);
}
