daemon_sources += files(
  'greeting.c',
  'guest_image.c',
  'tar.c',
  'task.c',
  'yaml.c',
)

subdir('shell')
subdir('containers')
