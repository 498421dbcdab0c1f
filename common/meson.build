common_sources += files(
  'base.c',
  'buf.c',
  'conduit.c',
  'error.c',
  'file.c',
  'hash.c',
  'options.c',
  'pack.c',
  'protocol.c',
  'text.c',
  'utf8.c',
)

subdir('files')
subdir('mux')
subdir('transfer')
