daemon_sources += files(
  'change.c',
  'create.c',
  'edits.c',
  'lag.c',
  'look.c',
  'record.c',
  'route.c',
  'server.c',
  'sizes.c',
  'snapshot.c',
  'subject.c',
)
