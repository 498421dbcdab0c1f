/* What has been moved to the state directory's trash/ is deleted off the loop. */
#pragma once

void empty_trash_soon(void);
