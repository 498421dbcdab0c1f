data = get_option('datadir')
install_data('completion.bash', rename: 'sbxfs', install_dir: data / 'bash-completion/completions')
install_data('completion.zsh', rename: '_sbxfs', install_dir: data / 'zsh/site-functions')
install_data('completion.fish', rename: 'sbxfs.fish', install_dir: data / 'fish/vendor_completions.d')

# systemd looks in share/ under ~/.local, and in lib/ under the system's prefixes.
configure_file(
  input: 'sbxfs.service.in',
  output: 'sbxfs.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: (get_option('prefix').startswith('/usr') ? 'lib' : data) / 'systemd/user',
)

configure_file(
  input: 'apparmor.in',
  output: 'apparmor',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: data / 'sbxfs',
)

scdoc = find_program('scdoc', required: false)
if not scdoc.found()
  message('The man pages are left out: they need scdoc')
  subdir_done()
endif
foreach section : ['1', '7']
  custom_target(
    input: 'sbxfs.@0@.scd'.format(section),
    output: 'sbxfs.' + section,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + section,
  )
endforeach
