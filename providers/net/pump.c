#include "providers/net/pump.h"

struct pump {
    CURLM *multi;
    struct timer timer;
};

struct pump_socket {
    struct watch watch;
    struct pump *pump;
    curl_socket_t fd;
};

static void turn(struct pump *pump, curl_socket_t fd, int events)
{
    int count;
    curl.multi_socket_action(pump->multi, fd, events, &count);
    for (CURLMsg *message; (message = curl.multi_info_read(pump->multi, &count));) {
        char *private = NULL;
        curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);
        struct http_transfer *transfer = (void *)private;
        transfer->finished(transfer, message->data.result);
    }
}

static void on_ready(struct watch *watch, int events)
{
    struct pump_socket *socket = container_of(watch, struct pump_socket, watch);
    turn(socket->pump, socket->fd,
         (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
             (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_timeout(struct timer *timer)
{
    turn(container_of(timer, struct pump, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int set_socket(CURL *easy, curl_socket_t fd, int what, void *context, void *assigned)
{
    struct pump *pump = context;
    struct pump_socket *socket = assigned;
    int events = (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
    if (what == CURL_POLL_REMOVE) {
        if (socket)
            watch_stop(&socket->watch);
        free(socket);
    } else if (socket) {
        watch_set(&socket->watch, events);
    } else {
        socket = NEW(struct pump_socket);
        *socket = (struct pump_socket){ .pump = pump, .fd = fd };
        watch_start(&socket->watch, fd, events, on_ready);
        curl.multi_assign(pump->multi, fd, socket);
    }
    return 0;
}

static int set_timer(CURLM *multi, long ms, void *context)
{
    struct pump *pump = context;
    if (ms < 0)
        timer_stop(&pump->timer);
    else
        timer_start(&pump->timer, (uint64_t)ms, on_timeout);
    return 0;
}

struct pump *pump_new(void)
{
    struct pump *pump = NEW(struct pump);
    pump->multi = curl.multi_init();
    if (!pump->multi)
        abort(); /* out of memory */
    curl.multi_setopt(pump->multi, CURLMOPT_SOCKETFUNCTION, set_socket);
    curl.multi_setopt(pump->multi, CURLMOPT_SOCKETDATA, pump);
    curl.multi_setopt(pump->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl.multi_setopt(pump->multi, CURLMOPT_TIMERDATA, pump);
    curl.multi_setopt(pump->multi, CURLMOPT_MAXCONNECTS, 16L);
    return pump;
}

struct pump *shared_pump(void)
{
    static struct pump *pump;
    if (!pump)
        pump = pump_new();
    return pump;
}

void pump_free(struct pump *pump)
{
    curl.multi_cleanup(pump->multi);
    timer_stop(&pump->timer);
    free(pump);
}

void pump_add(struct pump *pump, CURL *easy)
{
    if (curl.multi_add_handle(pump->multi, easy) != CURLM_OK)
        abort(); /* out of memory */
}

void pump_remove(struct pump *pump, CURL *easy)
{
    curl.multi_remove_handle(pump->multi, easy);
    curl.easy_cleanup(easy);
}
