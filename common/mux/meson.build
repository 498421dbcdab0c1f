common_sources += files('backlog.c', 'channel.c', 'mux.c', 'receive.c')
