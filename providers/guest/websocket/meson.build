guest_sources += files('server.c', 'websocket.c')
