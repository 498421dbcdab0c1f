daemon_sources += files(
  'checkpoint.c',
  'hold.c',
  'list.c',
  'part.c',
  'refresh.c',
)
