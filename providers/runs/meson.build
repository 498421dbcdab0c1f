daemon_sources += files(
  'draft.c',
  'follow.c',
  'kill.c',
  'record.c',
  'remove.c',
  'roster.c',
  'run.c',
  'start.c',
)
