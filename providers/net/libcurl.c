#include "providers/net/libcurl.h"

#include <dlfcn.h>

struct libcurl curl;

int load_libcurl(struct error *err)
{
#define ROW(name) { "curl_" #name, &curl.name },
    static const struct {
        const char *symbol;
        void *slot;
    } functions[] = { LIBCURL_FUNCTIONS(ROW) };
    static bool is_loaded;
    if (is_loaded)
        return 0;
    void *library = dlopen("libcurl.so.4", RTLD_LAZY);
    for_each_row (function, functions) {
        void *address = library ? dlsym(library, function->symbol) : NULL;
        if (!address)
            return error_set(err, EOPNOTSUPP, "install libcurl 7.77 or later: %s", dlerror());
        memcpy(function->slot, &address, sizeof address);
    }
    is_loaded = true;
    return 0;
}
