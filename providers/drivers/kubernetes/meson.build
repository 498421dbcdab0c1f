daemon_sources += files(
  'connect.c',
  'create.c',
  'credentials.c',
  'driver.c',
  'kubeconfig.c',
  'lifecycle.c',
  'main_process.c',
  'mirror.c',
  'pod.c',
  'spec.c',
  'startup.c',
  'volumes.c',
)
drivers += 'kubernetes'

configure_file(
  output: 'place-sh.h',
  configuration: {
    'PLACE_SH': '"@0@"'.format(
      fs.read('place.sh').replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n'),
    ),
  },
)
