daemon_sources += files(
  'draft.c',
  'ending.c',
  'follow.c',
  'kill.c',
  'log.c',
  'quota.c',
  'record.c',
  'remove.c',
  'roster.c',
  'run.c',
  'spool.c',
  'start.c',
)
