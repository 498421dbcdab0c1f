tool_sources += files(
  'call.c',
  'checkpoints.c',
  'files.c',
  'inside.c',
  'main.c',
  'page.c',
  'protocol.c',
  'runs.c',
  'sandbox.c',
  'wire.c',
)
