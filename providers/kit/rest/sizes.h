/* Options such as cpus and memory, for a provider that gives them in whole units. */
#pragma once

#include "providers/kit/rest/rest.h"

/* A table of these ends with an empty row. */
struct rest_size {
    const char *key;   /* of the option */
    const char *field; /* in a request to create, and in a record */
    const char *units; /* for sentences */
    uint64_t unit, least, most;
    bool is_reported; /* a record has the field too */
};

/* For the driver's `check`: refuses a size that the provider cannot give exactly. */
int rest_check_sizes(const struct provider *provider, const struct rest_size *sizes,
                     const struct options *options, struct error *err);
void rest_add_sizes(json_t *body, const struct rest_size *sizes, const struct options *options);
/* Fails the task if the subject's record shows another size than its sandbox was to have. */
void rest_verify_sizes(struct task *task, const struct rest_size *sizes);
