daemon_sources += files(
  'capture.c',
  'events.c',
  'journal.c',
  'log.c',
  'recent.c',
  'record.c',
  'render.c',
  'state.c',
  'step.c',
)
