guest_sources += files('gate.c', 'websocket.c')
