/* Everything in a mount, for `ls`, `top` and `doctor`. */
#pragma once

#include "tools/sbxfs/tree.h"

struct survey {
    json_t *providers; /* objects: name, driver, state, reason */
    json_t *sandboxes; /* each one's `info`, in the order of their names */
};

/* Lists every provider, which makes the daemon ask it, and then reads what they answered. */
int survey_take(const char *mount, struct survey *survey, struct error *err);
void survey_free(struct survey *survey);
#define cleanup_survey __attribute__((cleanup(survey_free)))

/* Why this provider's list may be incomplete, or NULL. */
const struct error *provider_trouble(const json_t *provider, struct error *err);
