daemon_sources += files('describe.c', 'find.c', 'message.c', 'verbs.c')

install_data('sbxfs-provider-dir', install_dir: get_option('datadir') / 'sbxfs' / 'examples')
