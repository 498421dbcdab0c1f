guest_sources += files('carry.c', 'direct.c', 'dns.c', 'names.c', 'ports.c', 'settings.c')
