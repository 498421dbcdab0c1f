daemon_sources += files('copies.c', 'log.c', 'options.c')
