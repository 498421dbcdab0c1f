daemon_sources += files(
  'bootstrap.c',
  'connect.c',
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
