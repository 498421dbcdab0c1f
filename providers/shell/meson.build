daemon_sources += files(
  'armor-stream.c',
  'bootstrap.c',
  'child-stream.c',
  'child.c',
  'connect.c',
  'process.c',
  'script.c',
)

configure_file(
  output: 'bootstrap-sh.h',
  configuration: {
    'BOOTSTRAP_SH': '"@0@"'.format(
      fs.read('bootstrap.sh').replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n'),
    ),
  },
)
