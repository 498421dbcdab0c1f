daemon_sources += files(
  'driver.c',
  'lifecycle.c',
)
drivers += 'cloudflare'

install_subdir(
  'worker',
  install_dir: get_option('datadir') / 'sbxfs' / 'cloudflare',
  strip_directory: true,
)
