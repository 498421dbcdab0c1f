/* The options allow, deny, reach and secret.NAME: what they imply, and when they are refused. */
#include "providers/sandbox/options.h"
#include "providers/gateway/internal.h"
#include "providers/gateway/secret.h"
#include "providers/io/environment.h"

#include <libgen.h>

#define LIST OPTION_TEXT, OPTION_REPEATS | OPTION_SETTABLE

const struct option_def gateway_options[] = {
    { "allow", LIST },
    { "allow+", LIST },
    { "allow-", LIST },
    { "deny", LIST },
    { "deny+", LIST },
    { "deny-", LIST },
    { "reach", LIST },
    { "reach+", LIST },
    { "reach-", LIST },
    { "secret.", OPTION_TEXT, OPTION_FAMILY | OPTION_SETTABLE },
    { "secret-value.", OPTION_TEXT, OPTION_FAMILY | OPTION_SETTABLE | OPTION_SECRET | OPTION_HELD },
    { 0 },
};

void gateway_find_secrets(const char *config_file)
{
    cleanup_free char *copy = xstrdup(config_file ?: "/nonexistent/");
    cleanup_free char *cwd = *copy == '/' ? NULL : getcwd(NULL, 0);
    secrets_dir = xasprintf("%s%s%s/secrets", cwd ?: "", cwd ? "/" : "", dirname(copy));
}

bool is_gateway_option(const struct option_value *option)
{
    for_each_row (def, gateway_options)
        if (def == option->def)
            return true;
    return false;
}

static bool has_gateway_option(const struct options *options)
{
    for_each_option (option, options)
        if (is_gateway_option(option))
            return true;
    return false;
}

int policy_from_options(struct policy *policy, const struct options *options, struct error *err)
{
    for_each_option (option, options)
        if (policy_add(policy, option->key, option->text, err) < 0)
            return -1;
    return 0;
}

const char *own_network(const struct sandbox *sandbox)
{
    if (streq(options_text(&sandbox->options, "profile", ""), "maximum"))
        return "none";
    return options_text(&sandbox->options, "network", dig_text(sandbox->facts, "limits.network"));
}

/* Edits. */

static int take_rules(struct options *options, const char *list, const char *sign,
                      struct rule_list *rules, struct error *err)
{
    cleanup_free char *key = xasprintf("%s%s", list, sign);
    for_each_option (option, options)
        if (streq(option->key, key) && rule_list_parse(rules, option->text, false, err) < 0)
            return error_prefix(err, "%s", list);
    options_remove(options, key);
    return 0;
}

static bool has_edits(const struct options *options, const char *list)
{
    for_each_option (option, options)
        if (after_prefix(option->key, list) && !streq(option->key, list) &&
            is_gateway_option(option))
            return true;
    return false;
}

static int fold_rules(struct options *options, const char *list, struct error *err)
{
    cleanup_rule_list struct rule_list rules = { 0 };
    cleanup_rule_list struct rule_list removed = { 0 };
    if (!has_edits(options, list))
        return 0;
    if (take_rules(options, list, "", &rules, err) < 0 ||
        take_rules(options, list, "+", &rules, err) < 0 ||
        take_rules(options, list, "-", &removed, err) < 0)
        return -1;
    cleanup_buf struct buf text = { 0 };
    for_each_rule (rule, &rules)
        if (rule_list_find(&rules, rule->text) == rule && !rule_list_find(&removed, rule->text))
            buf_printf(&text, "%s%s", text.len ? "," : "", rule->text);
    options_set(options, TABLES(gateway_options), list, buf_string(&text), err);
    for_each_rule (rule, &removed)
        if (!rule_list_find(&rules, rule->text))
            return error_set(err, EINVAL, "%s has no rule %s; `info` lists those that it has", list,
                             rule->text);
    return 0;
}

static int close_reach(struct policy *policy, const char *text, struct error *err)
{
    uint16_t port;
    if (port_parse(text, &port, err) < 0)
        return -1;
    if (!policy_find_reach(policy, port))
        return error_set(err, EINVAL, "port %u leads nowhere; `reaches` lists those that do", port);
    size_t kept = 0;
    for (size_t i = 0; i < policy->reach_count; i++)
        if (policy->reaches[i].port != port)
            policy->reaches[kept++] = policy->reaches[i];
    policy->reach_count = kept;
    return 0;
}

static int fold_reaches(struct options *options, struct error *err)
{
    static const char *const keys[] = { "reach", "reach-", "reach+" };
    cleanup_policy struct policy policy = { 0 };
    int result = 0;
    if (!has_edits(options, "reach"))
        return 0;
    for_each_row (key, keys) {
        for_each_option (option, options)
            if (streq(option->key, *key) &&
                (streq(*key, "reach-") ? close_reach(&policy, option->text, err)
                                       : policy_add(&policy, "reach", option->text, err)) < 0)
                result = -1;
        options_remove(options, *key);
    }
    for_each_reach (reach, &policy) {
        cleanup_free char *target = destination_text(&reach->target);
        cleanup_free char *text = xasprintf("%u:%s", reach->port, target);
        options_set(options, TABLES(gateway_options), "reach", text, err);
    }
    return result;
}

/* A secret that is given no hosts goes, and its value with it. */
static void drop_empty_secrets(struct options *options)
{
    cleanup_words struct words keys = { 0 };
    for_each_option (option, options) {
        const char *name = after_prefix(option->key, "secret.");
        cleanup_free char *value_key = name ? xasprintf("secret-value.%s", name) : NULL;
        if (*option->text || !(name || after_prefix(option->key, "secret-value.")))
            continue;
        words_add(&keys, option->key);
        if (value_key)
            words_add(&keys, value_key);
    }
    for (size_t i = 0; i < keys.count; i++)
        options_remove(options, keys.word[i]);
}

int gateway_fold_edits(struct options *options, struct error *err)
{
    drop_empty_secrets(options);
    int allow = fold_rules(options, "allow", err), deny = fold_rules(options, "deny", err);
    return fold_reaches(options, err) < 0 || allow < 0 || deny < 0 ? -1 : 0;
}

/* Checks. */

/* `all` is what the sandbox would have. */
static int check_secret(const char *name, const struct options *all, struct error *err)
{
    cleanup_free char *key = xasprintf("secret.%s", name);
    cleanup_free char *value_key = xasprintf("secret-value.%s", name);
    cleanup_buf struct buf value = { 0 };
    if (secret_check_name(name, err) < 0)
        return -1;
    if (!options_find(all, key))
        return error_set(err, EINVAL, "%s needs %s=HOST, to say where it may be sent", value_key,
                         key);
    if (secret_read(secrets_dir, name, options_text(all, value_key, NULL), &value, err) < 0)
        return -1;
    /* The daemon may have the real value under that name, and the create's children come next. */
    env_withhold((const char *[]){ name, NULL });
    return 0;
}

static int check_variables(const struct options *all, struct error *err)
{
    for_each_option (option, all) {
        const char *name = after_prefix(option->key, "secret.");
        cleanup_free char *key = name ? xasprintf("env.%s", name) : NULL;
        if (key && options_find(all, key))
            return error_set(err, EINVAL,
                             "%s would put in the sandbox what %s keeps out: leave it out", key,
                             option->key);
    }
    return 0;
}

/* Only the secrets that `given` names are checked, since a remount forgets the others' values. */
static int check_settings(const struct options *given, const struct options *all, bool *is_wall,
                          struct error *err)
{
    cleanup_policy struct policy policy = { 0 };
    if (policy_from_options(&policy, all, err) < 0 || check_variables(all, err) < 0 ||
        (has_gateway_option(given) && !gateway_program(err)))
        return -1;
    *is_wall = policy.is_wall;
    for_each_option (option, given) {
        const char *name =
            after_prefix(option->key, "secret.") ?: after_prefix(option->key, "secret-value.");
        if (name && *option->text && check_secret(name, all, err) < 0)
            return -1;
    }
    return 0;
}

static const char *wall_name(const struct options *options)
{
    return options_find(options, "allow") ? "allow" : "deny";
}

static int check_provider_can_wall(const struct provider *provider, const struct options *options,
                                   struct error *err)
{
    if ((provider->driver->enforces & TAKES_NETWORK) && !provider->driver->shares_loopback)
        return 0;
    return error_set(err, EOPNOTSUPP,
                     "%s cannot enforce %s, since it cannot turn its own network off: leave it out",
                     provider->name, wall_name(options));
}

static int refuse_network(const struct options *options, const char *network, struct error *err)
{
    return error_set(err, EINVAL,
                     "%s cannot be enforced beside network=%s, which would go round it: use "
                     "network=none, and allow=* for every public address",
                     wall_name(options), network);
}

static int turn_network_off(const struct provider *provider, struct options *options,
                            struct error *err)
{
    return sandbox_options_parse(provider, (char *[]){ "network=none", NULL }, options, err);
}

int gateway_check(const struct provider *provider, struct options *options, struct error *err)
{
    bool is_wall;
    if (!has_gateway_option(options))
        return 0;
    for_each_option (option, options)
        if (after_prefix(option->key, "secret.") && !*option->text)
            return error_set(err, EINVAL, "%s needs the hosts that may see it", option->key);
    if (gateway_fold_edits(options, err) < 0 || check_settings(options, options, &is_wall, err) < 0)
        return -1;
    if (!is_wall)
        return 0;
    const struct option_value *network = options_find(options, "network");
    if (check_provider_can_wall(provider, options, err) < 0)
        return -1;
    if (network && !network->is_default && !streq(network->text, "none"))
        return refuse_network(options, network->text, err);
    return turn_network_off(provider, options, err);
}

int gateway_check_changes(const struct sandbox *sandbox, struct options *changes, struct error *err)
{
    if (!has_gateway_option(changes) && !sandbox->gateway)
        return 0;
    cleanup_options struct options all = { 0 };
    bool is_wall;
    options_merge(&all, &sandbox->options);
    options_merge(&all, changes);
    if (gateway_fold_edits(&all, err) < 0 || check_settings(changes, &all, &is_wall, err) < 0)
        return -1;
    if (!is_wall)
        return 0;
    const char *network = options_text(changes, "network", own_network(sandbox));
    if (check_provider_can_wall(sandbox->provider, &all, err) < 0)
        return -1;
    return streq(network, "none") ? 0 : refuse_network(&all, *network ? network : "outbound", err);
}
