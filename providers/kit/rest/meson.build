daemon_sources += files(
  'change.c',
  'create.c',
  'edits.c',
  'look.c',
  'record.c',
  'route.c',
  'server.c',
  'snapshot.c',
  'subject.c',
)
