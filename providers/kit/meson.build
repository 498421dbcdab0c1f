daemon_sources += files(
  'guest_image.c',
  'tar.c',
  'task.c',
  'yaml.c',
)

subdir('shell')
subdir('containers')
