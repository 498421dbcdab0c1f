/* Every phase of a run against every trigger. */
#include "providers/runs/phase.h"

#include <criterion/criterion.h>

/* A letter for each phase, in the order of the enum. A dot means that nothing changes. */
static const char letters[] = "naurfscld";

/* The columns are the triggers: admitted, submitted, withdrawn, started, journal failed, end known,
 * end recorded, source closed. */
static const char *const expected[RUN_PHASES] = {
    [RUN_NEW] = "au......",     [RUN_ADMITTED] = ".u...s..",  [RUN_SUBMITTED] = "..nrfs..",
    [RUN_RUNNING] = "....fs..", [RUN_FAILING] = ".....s.c",   [RUN_SETTLING] = "....f.lc",
    [RUN_CLOSING] = "......d.", [RUN_LINGERING] = ".......d", [RUN_DONE] = "........",
};

#define for_each_cell(phase, trigger)                                                              \
    for (enum run_phase phase = 0; (phase) < RUN_PHASES; (phase)++)                                \
        for (enum run_trigger trigger = 0; (trigger) < RUN_TRIGGERS; (trigger)++)

Test(run_phases, each_trigger_leads_where_it_should)
{
    cr_assert_eq(strlen(letters), RUN_PHASES);
    for_each_cell(phase, trigger)
    {
        cr_assert_eq(strlen(expected[phase]), RUN_TRIGGERS);
        enum run_phase next = phase_after(phase, trigger);
        cr_expect_eq(next == phase ? '.' : letters[next], expected[phase][trigger],
                     "phase %d, trigger %d", phase, trigger);
    }
}

Test(run_phases, an_exit_appears_only_once_recorded_and_then_stays)
{
    for_each_cell(phase, trigger)
    {
        enum run_phase next = phase_after(phase, trigger);
        if (phase_shows_exit(phase))
            cr_expect(phase_shows_exit(next));
        else if (phase_shows_exit(next))
            cr_expect(trigger == ON_END_RECORDED && phase_knows_end(phase));
        cr_expect(phase_knows_end(next) || !phase_knows_end(phase));
    }
}

Test(run_phases, a_run_that_is_given_up_always_reaches_done)
{
    for (enum run_phase phase = 0; phase < RUN_PHASES; phase++) {
        enum run_phase next = phase_knows_end(phase) ? phase : phase_after(phase, ON_END_KNOWN);
        next = phase_after(phase_after(next, ON_SOURCE_CLOSED), ON_END_RECORDED);
        cr_expect_eq(next, phase == RUN_NEW ? RUN_NEW : RUN_DONE);
        cr_expect_eq(phase_is_live(phase), phase != RUN_NEW && phase != RUN_DONE);
    }
}
