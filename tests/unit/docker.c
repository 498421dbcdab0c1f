/* How the Docker driver reads addresses and images' names. Nothing here connects. */
#include "providers/drivers/docker/docker.h"
#include "providers/sandbox/provider.h"

#include <criterion/criterion.h>

/* Gives the socket, the URL, or the error's sentence. */
static char *located(const char *key, const char *text)
{
    static const struct option_def known[] = { { "host" }, { "socket" }, { 0 } };
    struct provider provider = { 0 };
    struct engine engine = { .provider = &provider, .endpoint.name = "Docker" };
    struct error err;
    cr_assert_eq(options_set(&provider.settings, TABLES(known), key, text, &err), 0);
    char *found = xstrdup(locate_engine(&engine, &err) < 0 ? err.text
                          : engine.endpoint.socket         ? engine.endpoint.socket
                                                           : engine.root);
    options_free(&provider.settings);
    endpoint_free(&engine.endpoint);
    free(engine.root);
    free(engine.address);
    free(engine.config_dir);
    return found;
}

Test(docker_names, addresses)
{
    static const struct {
        const char *key, *typed, *expected;
    } rows[] = {
        { "host", "tcp://engine.test:1234", "http://engine.test:1234" },
        { "host", "engine.test:1234", "http://engine.test:1234" },
        { "host", " TCP://engine.test:1234\r", "http://engine.test:1234" },
        { "host", "engine.test", "http://engine.test:2375" },
        { "host", "engine.test:", "http://engine.test:2375" },
        { "host", "engine.test/prefix", "http://engine.test:2375/prefix" },
        { "host", ":1234", "http://localhost:1234" },
        { "host", "tcp://", "http://localhost:2375" },
        { "host", "[::1]", "http://[::1]:2375" },
        { "host", "tcp://[::1]:1234", "http://[::1]:1234" },
        { "host", "unix:///some/sock", "/some/sock" },
        { "host", "/some/sock", "/some/sock" },
        { "host", "./sock", "the engine's address is not" },
        { "host", "unix://", "the engine's address is not" },
        { "host", "npipe://pipe", "the engine's address is not" },
        { "host", "ssh://engine.test", "an engine behind ssh://" },
        { "socket", "docker.sock", "socket must be an absolute path" },
    };
    for_each_row (row, rows) {
        cleanup_free char *found = located(row->key, row->typed);
        bool is_sentence = strchr(row->expected, ' ');
        cr_expect(is_sentence ? !!after_prefix(found, row->expected) : streq(found, row->expected),
                  "%s gave %s", row->typed, found);
    }
}

Test(docker_names, repositories)
{
    static const char *const rows[][2] = {
        { "debian", "docker.io/library/debian" },
        { "debian:12.1", "docker.io/library/debian" },
        { "team/app@sha256:00", "docker.io/team/app" },
        { "docker.io/debian", "docker.io/library/debian" },
        { "index.docker.io/team/app:1", "docker.io/team/app" },
        { "localhost/app", "localhost/app" },
        { "Registry/app", "Registry/app" },
        { "registry.test:5000/a/b/c:1@sha256:00", "registry.test:5000/a/b/c" },
    };
    for_each_row (row, rows) {
        cleanup_free char *found = repository_of((*row)[0]);
        cr_expect_str_eq(found, (*row)[1]);
    }
}
