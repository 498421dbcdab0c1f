daemon_sources += files('log.c', 'options.c')
