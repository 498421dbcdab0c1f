common_sources += files(
  'address.c',
  'armor.c',
  'base.c',
  'base64.c',
  'buf.c',
  'change_time.c',
  'checkpoint_name.c',
  'conduit.c',
  'descriptors.c',
  'error.c',
  'file.c',
  'hash.c',
  'helper_features.c',
  'interpreter_line.c',
  'netlink.c',
  'options.c',
  'pack.c',
  'protocol.c',
  'sha1.c',
  'socket_owner.c',
  'text.c',
  'utf8.c',
)

# The helper is built without these.
daemon_sources += files('json.c', 'log.c')

subdir('files')
subdir('git')
subdir('mux')
subdir('transfer')
