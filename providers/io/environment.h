/* The daemon's own environment, where drivers look for their usual settings. */
#pragma once

/* A variable that is empty counts as unset. */
const char *env_text(const char *name, const char *otherwise);
/* A copy of `path`, with the home directory in place of a leading "~/". */
char *expand_home(const char *path);
/* Takes these variables, a list that ends in NULL or is NULL, out of what child processes inherit.
 * env_text still reads them. */
void env_withhold(const char *const *names);
