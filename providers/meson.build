daemon_sources += files('loop.c', 'stream.c', 'image.c')

subdir('core')
subdir('runs')
subdir('guest')
subdir('shell')
subdir('http')

# A driver's folder adds its name here, and defines NAME_driver.
drivers = []
subdir('local')
subdir('command')
subdir('plugin')
subdir('docker')
subdir('kubernetes')
subdir('openshell')
subdir('blaxel')

configure_file(
  output: 'drivers.h',
  configuration: {'EACH_DRIVER(X)': 'X(' + ') X('.join(drivers) + ')'},
)
