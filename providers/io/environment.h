/* The daemon's own environment, where drivers look for their usual settings. */
#pragma once

/* A variable that is empty counts as unset. */
const char *env_text(const char *name, const char *otherwise);
/* A copy of `path`, with the home directory in place of a leading "~/". */
char *expand_home(const char *path);
