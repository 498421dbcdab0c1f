/* The core's side of templates, which providers/driver.h describes. */
#pragma once

#include "providers/sandbox/sandbox.h"

/* Whether its driver could start it from a template, or make one of it. */
bool template_is_possible(const struct sandbox *sandbox);
/*
 * In a part's `prepare`, this names the template to start from if there is one. In its `set_up`, it
 * asks for a template of that name to be made. Both arguments are as in struct job, or NULL.
 */
void template_name(struct sandbox *sandbox, const char *key, const char *notes);
