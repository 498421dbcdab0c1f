daemon_sources += files(
  'armor_stream.c',
  'child.c',
  'child_stream.c',
  'environment.c',
  'loop.c',
  'process.c',
  'stream.c',
)
