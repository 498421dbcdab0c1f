daemon_sources += files('copies.c', 'images.c', 'log.c', 'options.c')
