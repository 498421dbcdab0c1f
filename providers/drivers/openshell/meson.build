drivers += 'openshell'
daemon_sources += files(
  'command.c',
  'connect.c',
  'create.c',
  'driver.c',
  'failure.c',
  'gateway.c',
  'lifecycle.c',
  'record.c',
)

configure_file(
  output: 'place-sh.h',
  configuration: {
    'PLACE_SH': '"@0@"'.format(
      fs.read('place.sh').replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n'),
    ),
  },
)
