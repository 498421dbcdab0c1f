# A driver's folder adds its name here, and defines NAME_driver.
drivers = []
subdir('local')
subdir('command')
subdir('plugin')
subdir('docker')
subdir('kubernetes')
subdir('openshell')
subdir('blaxel')
subdir('boxlite')
subdir('e2b')
subdir('vercel')
subdir('cloudflare')
subdir('daytona')

configure_file(
  output: 'drivers.h',
  configuration: {'EACH_DRIVER(X)': 'X(' + ') X('.join(drivers) + ')'},
)
