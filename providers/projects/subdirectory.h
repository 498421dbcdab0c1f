/* The history of a project that is a subdirectory of a checkout. */
#pragma once

#include "providers/projects/checkout.h"

/*
 * Makes `branch` the commits up to the checkout's HEAD that changed the subdirectory, each with
 * that as its whole tree. So git works inside, and nothing of the directories beside it can be read
 * there. `repository` says how to run git in the new repository, which can see the host's objects.
 */
int rewrite_for_subdirectory(const struct checkout *checkout, struct git_call repository,
                             const char *branch, struct error *err);
