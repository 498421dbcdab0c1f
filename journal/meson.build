daemon_sources += files(
  'capture.c',
  'events.c',
  'journal.c',
  'recent.c',
  'record.c',
  'render.c',
  'state.c',
  'step.c',
  'trash.c',
)
