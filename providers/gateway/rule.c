#include "providers/gateway/rule.h"

#include "common/text.h"

#include <ctype.h>
#include <stdio.h>

enum {
    RULES_MAX = 1024,
    LABEL_LIMIT = 63,
};

#define SEPARATORS ", \t\r\n"
#define DIGITS "0123456789"

int port_parse(const char *text, uint16_t *port, struct error *err)
{
    size_t digits = strspn(text, DIGITS);
    unsigned long number = text[digits] || digits > 5 ? 0 : strtoul(text, NULL, 10);
    if (number == 0 || number > UINT16_MAX)
        return error_set(err, EINVAL, "'%.80s' is not a port from 1 to 65535", text);
    *port = (uint16_t)number;
    return 0;
}

/* Cuts `text` in place into a host without brackets, and a port, which is left alone if absent. */
static int split_port(char *text, char **host, uint16_t *port, struct error *err)
{
    char *colon = strrchr(text, ':'), *bracket = strchr(text, ']');
    *host = text;
    if (*text == '[' && bracket && (!bracket[1] || bracket + 1 == colon)) {
        colon = bracket[1] ? colon : NULL;
        *bracket = '\0';
        *host = text + 1;
    } else if (colon != strchr(text, ':')) { /* a bare IPv6 address, perhaps a block with a port */
        colon = strchr(strchrnul(text, '/'), ':');
    }
    if (!colon)
        return 0;
    *colon = '\0';
    return port_parse(colon + 1, port, err);
}

static void make_lower_case(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

/* Also drops a final dot. A resolver would read 127.1 or 0x7f000001 as an address. */
static bool is_host_name(char *name)
{
    size_t len = strlen(name);
    if (len > 1 && name[len - 1] == '.')
        name[--len] = '\0';
    for (const char *label = name; len <= HOST_NAME_LIMIT; label++) {
        size_t label_len = strspn(label, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);
        if (label_len == 0 || label_len > LABEL_LIMIT)
            return false;
        if (!label[label_len])
            return strspn(label, DIGITS) < label_len && !after_prefix(label, "0x");
        label += label_len;
        if (*label != '.')
            return false;
    }
    return false;
}

int destination_parse(struct span text, uint16_t usual_port, struct destination *destination,
                      struct error *err)
{
    if (memchr(text.data, '\0', text.len))
        return error_set(err, EINVAL, "a host's name holds a NUL byte");
    cleanup_free char *copy = xstrndup(text.data, text.len);
    struct destination found = { .port = usual_port };
    char *host;
    make_lower_case(copy);
    if (split_port(copy, &host, &found.port, err) < 0)
        return -1;
    found.is_address = address_parse(host, &found.address);
    if (!found.is_address && !is_host_name(host))
        return error_set(err, EINVAL, "'%.200s' is not a host's name or address", host);
    if (!found.port)
        return error_set(err, EINVAL, "%.200s needs a port", host);
    if (found.is_address)
        address_text(found.address, found.host);
    else
        snprintf(found.host, sizeof found.host, "%s", host);
    *destination = found;
    return 0;
}

static char *join_port(const char *host, uint16_t port)
{
    return xasprintf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
}

char *destination_text(const struct destination *destination)
{
    return join_port(destination->host, destination->port);
}

static bool classify(char *host, struct network_rule *rule)
{
    rule->kind = streq(host, "*")                  ? RULE_ANY
                 : after_prefix(host, "*.")        ? RULE_SUFFIX
                 : block_parse(host, &rule->block) ? RULE_BLOCK
                                                   : RULE_NAME;
    return rule->kind == RULE_ANY || rule->kind == RULE_BLOCK ||
           is_host_name(rule->kind == RULE_SUFFIX ? host + 2 : host);
}

static int parse_rule(const char *word, bool is_for_secret, struct network_rule *rule,
                      struct error *err)
{
    cleanup_free char *copy = xstrdup(word);
    char *rest = copy, *host;
    make_lower_case(copy);
    *rule = (struct network_rule){ .is_plain = is_for_secret && after_prefix(copy, "http://") };
    if (rule->is_plain || (is_for_secret && after_prefix(copy, "https://"))) {
        rest = strchr(copy, '/') + 2;
        rule->port = rule->is_plain ? PORT_HTTP : PORT_HTTPS;
        if (*rest && rest[strlen(rest) - 1] == '/')
            rest[strlen(rest) - 1] = '\0';
    }
    if (strstr(rest, "://"))
        return error_set(err, EINVAL, "'%.80s' is a URL: give its host alone", word);
    if (split_port(rest, &host, &rule->port, err) < 0)
        return -1;
    if (!classify(host, rule))
        return error_set(err, EINVAL,
                         "'%.80s' is no rule: write example.org, *.example.org, *, an address or "
                         "ADDRESS/BITS, in ASCII and with :PORT if need be",
                         word);
    if (is_for_secret && rule->kind == RULE_ANY)
        return error_set(err, EINVAL, "'*' would give it to any server that the sandbox chose");
    rule->host = xstrdup(host);
    rule->text = rule->port ? join_port(host, rule->port) : xstrdup(host);
    return 0;
}

int rule_list_parse(struct rule_list *list, const char *text, bool is_for_secret, struct error *err)
{
    while (*(text += strspn(text, SEPARATORS))) {
        cleanup_free char *word = xstrndup(text, strcspn(text, SEPARATORS));
        struct network_rule rule;
        if (list->count == RULES_MAX)
            return error_set(err, E2BIG, "there are more than %d rules", RULES_MAX);
        if (parse_rule(word, is_for_secret, &rule, err) < 0)
            return -1;
        list->rule = xrealloc(list->rule, (list->count + 1) * sizeof rule);
        list->rule[list->count++] = rule;
        text += strlen(word);
    }
    return 0;
}

const struct network_rule *rule_list_find(const struct rule_list *list, const char *text)
{
    for_each_rule (rule, list)
        if (streq(rule->text, text))
            return rule;
    return NULL;
}

void rule_list_free(struct rule_list *list)
{
    for_each_rule (rule, list) {
        free(rule->text);
        free(rule->host);
    }
    free(list->rule);
    *list = (struct rule_list){ 0 };
}

static bool covers_port(const struct network_rule *rule, uint16_t port)
{
    return rule->port ? rule->port == port : port == PORT_HTTP || port == PORT_HTTPS;
}

bool rule_contains(const struct network_rule *rule, struct address address, uint16_t port)
{
    return rule->kind == RULE_BLOCK && covers_port(rule, port) &&
           block_contains(rule->block, address);
}

static bool ends_with(const char *text, const char *suffix)
{
    size_t len = strlen(text), suffix_len = strlen(suffix);
    return len > suffix_len && streq(text + len - suffix_len, suffix);
}

bool rule_matches(const struct network_rule *rule, const struct destination *destination)
{
    if (!covers_port(rule, destination->port))
        return false;
    if (rule->kind == RULE_ANY)
        return true;
    if (destination->is_address)
        return rule_contains(rule, destination->address, destination->port);
    return rule->kind == RULE_SUFFIX ? ends_with(destination->host, rule->host + 1)
                                     : streq(destination->host, rule->host);
}
