/* libcurl's multi interface, driven by the loop. */
#pragma once

#include "providers/io/loop.h"
#include "providers/net/libcurl.h"

struct pump;

/* CURLOPT_PRIVATE points to one of these. `finished` must not free the pump. */
struct http_transfer {
    void (*finished)(struct http_transfer *transfer, CURLcode result);
};

/* The one whose connections are kept for the next call. */
struct pump *shared_pump(void);
struct pump *pump_new(void);
void pump_free(struct pump *pump);

void pump_add(struct pump *pump, CURL *easy);
/* Frees `easy` too. */
void pump_remove(struct pump *pump, CURL *easy);
