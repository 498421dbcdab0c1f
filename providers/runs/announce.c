#include "providers/runs/announce.h"

#include "journal/journal.h"
#include "providers/runs/info.h"

enum {
    RETRY_MS = 1000
};

unsigned announcement_due(const struct run *run, enum announcement which)
{
    unsigned held_back = which == ANNOUNCE_END ? run->unannounced[ANNOUNCE_START] : 0;
    return run->unannounced[which] & ~held_back;
}

static void add_start(struct run *run, unsigned files)
{
    struct journal *journal = run->sandbox->journal;
    cleanup_buf struct buf command = { 0 };
    run_describe(run, &command);
    if (files & IN_OUTPUT)
        journal_say(journal, run->id, '$', buf_span(&command));
    journal_event_in(journal, files, run->id, &run->events, "run.started", NULL);
}

static void add_end(struct run *run, unsigned files)
{
    struct journal *journal = run->sandbox->journal;
    const struct run_end *end = &run->end;
    cleanup_buf struct buf line = { 0 };
    /* This comes first, so that it is there for whoever sees the event. */
    if ((files & IN_RUN_INFO) && journal->dir) {
        cleanup_free char *path = xasprintf("%s/runs/%s/info", journal->dir, run->id);
        cleanup_json json_t *info = run_final_info(run);
        buf_add_json(step_replace(path), info, true);
        step_tag(IN_RUN_INFO);
    }
    buf_puts(&line, "exit ");
    end_render_exit(end, &line);
    if (files & IN_OUTPUT)
        journal_say_end(journal, run->id, end->reason, buf_span(&line));
    journal_event_in(journal, files, run->id, &run->events, "run.ended",
                     json_pack("{s:o, s:s, s:s*}", "exit", end_exit_json(end), "status",
                               outcome_names[end->outcome], "reason", end->reason));
}

void announcement_add(struct run *run, enum announcement which, unsigned files)
{
    if (files)
        (which == ANNOUNCE_START ? add_start : add_end)(run, files);
}

static void on_retry(struct timer *timer)
{
    struct run *run = container_of(timer, struct run, resave);
    for (enum announcement which = 0; which < ANNOUNCEMENTS; which++) {
        unsigned files = announcement_due(run, which);
        announcement_add(run, which, files);
        journal_commit(run->sandbox->journal, &(struct error){ 0 });
        run->unannounced[which] &= ~files | step_missed();
    }
    if (run->unannounced[ANNOUNCE_START] || run->unannounced[ANNOUNCE_END])
        timer_start(timer, RETRY_MS, on_retry);
    else
        run_unref(run);
}

void announce_without_record(struct run *run, unsigned files)
{
    run->unannounced[ANNOUNCE_START] &= files;
    run->unannounced[ANNOUNCE_END] &= files;
    if (run->unannounced[ANNOUNCE_START] || run->unannounced[ANNOUNCE_END])
        timer_start(&run_ref(run)->resave, RETRY_MS, on_retry);
}
