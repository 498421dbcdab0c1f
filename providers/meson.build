daemon_sources += files('loop.c', 'stream.c', 'image.c')

subdir('core')
subdir('runs')
subdir('guest')

# A driver's folder adds its name here, and defines NAME_driver.
drivers = []
foreach part : [
  'shell',
  'http',
  'local',
  'command',
  'plugin',
  'docker',
  'kubernetes',
  'blaxel',
  'boxlite',
  'openshell',
]
  if fs.exists(part / 'meson.build') # SCAFFOLD
    subdir(part)
  endif
endforeach

configure_file(
  output: 'drivers.h',
  configuration: {'EACH_DRIVER(X)': 'X(' + ') X('.join(drivers) + ')'},
)
