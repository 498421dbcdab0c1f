guest_sources += files(
  'bridge.c',
  'dial.c',
  'lines.c',
  'loop.c',
  'main.c',
  'mappings.c',
  'relay.c',
  'services.c',
  'session.c',
  'setup.c',
  'supervisor.c',
  'takeover.c',
  'workers.c',
)
subdir('runs')
subdir('files')
subdir('checkpoints')
subdir('projects')
subdir('gateway')
subdir('transfer')
subdir('websocket')

# The same helper, built like everything else, for the sanitizers and the linter to see.
guest_checked = executable(
  'sbxfs-guest-checked',
  common_sources + guest_sources,
  include_directories: root,
  build_by_default: get_option('b_sanitize') != 'none',
)

# Those that are embedded are static. This machine's is on musl, and comes first.
musl = find_program('musl-gcc', required: false)
assert(musl.found(), 'musl-gcc is missing: install musl-tools')
native = host_machine.cpu_family()
helpers = [[native, 'sbxfs-guest', [musl, '-idirafter', '/usr/include/@0@-linux-gnu'.format(native)]]]

# Debian's cross compilers come with glibc alone.
foreach machine : ['x86_64', 'aarch64']
  if machine == native
    continue
  endif
  cross = find_program(machine + '-linux-gnu-gcc', required: false)
  if cross.found() and run_command(cross, '-print-file-name=libc.a', check: false).stdout().startswith('/')
    # The linker warns of getaddrinfo, though glibc has had hosts and DNS built in since 2.34.
    quiet = run_command(cross, '-Wl,--no-warnings,--version', check: false).returncode() == 0
    helpers += [[machine, 'sbxfs-guest-' + machine, [cross] + (quiet ? ['-Wl,--no-warnings'] : [])]]
  else
    message('The helper for @0@ is left out: it needs @0@-linux-gnu-gcc and its C library'.format(machine))
  endif
endforeach

# Kernel and header-only libraries come from the system's directory, after the compiler's own.
helper_flags = c_flags + [
  '-std=gnu11',
  '-O2',
  '-Wall',
  '-Wextra',
  '-ffunction-sections',
  '-fdata-sections',
  '-fno-asynchronous-unwind-tables',
  '-I' + meson.project_source_root(),
  '-idirafter',
  '/usr/include',
]
if get_option('werror')
  helper_flags += '-Werror'
endif

guests = []
rows = ''
foreach helper : helpers
  machine = helper[0]
  compiler = helper[2]
  objects = []
  foreach source : common_sources + guest_sources
    stem = '@0@-@1@'.format(machine, objects.length())
    objects += custom_target(
      input: source,
      output: stem + '-@BASENAME@.o',
      depfile: stem + '.d',
      command: [compiler, helper_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    )
  endforeach
  guests += custom_target(
    input: objects,
    output: helper[1],
    command: [compiler, '-static', '-s', '-Wl,--gc-sections', '@INPUT@', '-o', '@OUTPUT@'],
  )
  rows += 'helper @0@, "providers/guest/@1@";'.format(machine, helper[1])
endforeach

daemon_sources += custom_target(
  input: ['embed.S', guests],
  output: 'embed.o',
  command: [cc.cmd_array(), '-DHELPERS=' + rows, '-c', '@INPUT0@', '-o', '@OUTPUT@'],
)
