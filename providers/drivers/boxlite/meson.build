daemon_sources += files(
  'box.c',
  'connect.c',
  'create.c',
  'driver.c',
  'snapshot.c',
  'spec.c',
)
drivers += 'boxlite'

configure_file(
  output: 'settle-sh.h',
  configuration: {
    'SETTLE_SH': '"@0@"'.format(
      fs.read('settle.sh').replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n'),
    ),
  },
)
