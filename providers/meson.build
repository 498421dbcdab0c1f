daemon_sources += files('loop.c', 'stream.c', 'image.c')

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
