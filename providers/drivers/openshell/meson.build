drivers += 'openshell'
daemon_sources += files(
  'connect.c',
  'create.c',
  'errand.c',
  'failure.c',
  'gateway.c',
  'openshell.c',
  'report.c',
)

configure_file(
  output: 'place-sh.h',
  configuration: {
    'PLACE_SH': '"@0@"'.format(
      fs.read('place.sh').replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n'),
    ),
  },
)
