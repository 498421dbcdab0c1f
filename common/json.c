#include "common/json.h"

#include <ctype.h>

json_t *dig(const json_t *json, const char *path)
{
    while (json && *path) {
        size_t len = strcspn(path, ".");
        json = json_is_array(json) && isdigit((unsigned char)*path)
                   ? json_array_get(json, strtoul(path, NULL, 10))
                   : json_object_getn(json, path, len);
        path += len + (path[len] == '.');
    }
    return (json_t *)json;
}

const char *dig_text(const json_t *json, const char *path)
{
    const char *text = json_string_value(dig(json, path));
    return text ? text : "";
}

int64_t dig_number(const json_t *json, const char *path, int64_t otherwise)
{
    const json_t *number = dig(json, path);
    return json_is_integer(number) ? json_integer_value(number) : otherwise;
}

bool dig_flag(const json_t *json, const char *path)
{
    return json_is_true(dig(json, path));
}
