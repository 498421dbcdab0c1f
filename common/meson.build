common_sources += files(
  'base.c',
  'buf.c',
  'error.c',
  'file.c',
  'mux.c',
  'options.c',
  'pack.c',
  'protocol.c',
  'text.c',
  'utf8.c',
)

foreach part : ['files', 'transfer']
  if fs.exists(part / 'meson.build') # SCAFFOLD
    subdir(part)
  endif
endforeach
