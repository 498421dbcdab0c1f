tool_sources += files(
  'exchange.c',
  'git_guard.c',
  'ignored.c',
  'own_places.c',
  'progress.c',
  'transfer.c',
)
