/* Has the creates of one large project start from one template, where the driver keeps those. */
#pragma once

#include "providers/sandbox/part.h"

/* Names the template that the new sandbox may start from, if there could be one. */
part_step_fn reuse_prepare;
/* After a copy: offers it as a template, if `about` has a fingerprint. It takes that out. */
void reuse_offer(struct sandbox *sandbox, json_t *about);
/* For a sandbox that has started from a template: what project_copy said of that, or NULL. */
json_t *reuse_load_about(const struct sandbox *sandbox, struct error *err);
void reuse_verb_ended(struct sandbox *sandbox);
