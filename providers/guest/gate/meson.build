guest_sources += files('../../http/base64.c', '../../http/sha1.c', 'gate.c', 'websocket.c')
