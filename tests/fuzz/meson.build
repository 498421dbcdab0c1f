mux = ['common/mux/backlog.c', 'common/mux/channel.c', 'common/mux/mux.c', 'common/mux/receive.c']
gateway_rules = ['common/address.c', 'providers/gateway/policy.c', 'providers/gateway/rule.c']

# A target is NAME.c and a row here: the sources that it needs besides `basics`. The linker drops
# what a target does not reach, and the target itself stands in for whatever else is missing.
fuzz_targets = {
  'websocket_server': ['providers/guest/websocket/websocket.c', 'common/base64.c', 'common/sha1.c'],
  'armor': ['common/armor.c', 'common/base64.c'],
  'websocket': ['providers/net/websocket.c', 'providers/net/websocket_stream.c'],
  'messages': ['common/protocol.c', 'common/files/attr.c'],
  'mux': mux,
  'session': mux,
  'text': [],
  'drafts': [
    'common/options.c',
    'common/protocol.c',
    'providers/runs/draft.c',
    'providers/runs/phase.c',
  ],
  'config': ['common/options.c', 'providers/manage/config.c', 'providers/sandbox/options.c'],
  'spool': [
    'common/options.c',
    'common/protocol.c',
    'providers/runs/draft.c',
    'providers/runs/phase.c',
    'providers/runs/spool.c',
  ],
  'records': [
    'common/options.c',
    'journal/record.c',
    'common/checkpoint_name.c',
    'providers/checkpoints/list.c',
    'providers/sandbox/records.c',
    'providers/sandbox/options.c',
    'providers/runs/phase.c',
    'providers/runs/record.c',
  ],
  'gateway': gateway_rules + [
    'common/base64.c',
    'common/options.c',
    'common/protocol.c',
    'providers/gateway/program/headers.c',
    'providers/gateway/program/hello.c',
    'providers/gateway/program/http1.c',
    'providers/gateway/program/http1_reader.c',
    'providers/gateway/program/http2.c',
    'providers/gateway/program/refusal.c',
    'providers/gateway/program/tunnel.c',
    'providers/gateway/secret.c',
  ],
  'network_rules': gateway_rules,
  'dns': ['providers/guest/gateway/dns.c'],
  'git_index': ['common/git/index_paths.c'],
  'render': ['journal/render.c'],
  'docker_frames': ['providers/drivers/docker/frames.c'],
  'greeting': ['providers/kit/greeting.c'],
  'upgrade': [
    'common/base64.c',
    'providers/net/reply.c',
    'common/sha1.c',
    'providers/net/upgrade.c',
  ],
  'plugin': [
    'common/options.c',
    'providers/sandbox/options.c',
    'providers/drivers/plugin/describe.c',
    'providers/drivers/plugin/message.c',
    'providers/io/environment.c',
    'providers/sandbox/for_drivers.c',
  ],
  'project': [
    'common/transfer/item.c',
    'common/transfer/map.c',
    'common/transfer/rules.c',
    'common/transfer/wire.c',
    'providers/projects/changes.c',
    'providers/projects/manifest.c',
    'providers/projects/refs.c',
  ],
  'transfer': [
    'common/protocol.c',
    'common/transfer/contents.c',
    'common/transfer/delete.c',
    'common/transfer/draft.c',
    'common/transfer/folder.c',
    'common/transfer/item.c',
    'common/transfer/map.c',
    'common/transfer/receive.c',
    'common/transfer/rules.c',
    'common/transfer/spare.c',
    'common/transfer/survey.c',
    'common/transfer/wire.c',
  ],
}
basics = [
  'common/base.c',
  'common/buf.c',
  'common/error.c',
  'common/file.c',
  'common/hash.c',
  'common/json.c',
  'common/pack.c',
  'common/text.c',
  'common/utf8.c',
  'tests/fuzz/fuzz.c',
]

clang = find_program('clang', required: false)
if not clang.found()
  message('The fuzz targets are left out: they need clang')
  subdir_done()
endif

fuzz_flags = c_flags + daemon_flags + [
  '-std=gnu11',
  '-O1',
  '-gline-tables-only',
  '-ffunction-sections',
  '-fdata-sections',
  '-fsanitize=fuzzer-no-link,address,undefined',
  '-fsanitize-address-globals-dead-stripping',
  '-fno-sanitize-recover=all',
  '-I' + meson.project_source_root(),
  '-I' + meson.project_build_root(),
  '-I' + dependency('fuse3').get_variable('includedir') / 'fuse3',
]
fuzz_link_flags = [
  '-fsanitize=fuzzer,address,undefined',
  '-fuse-ld=lld',
  '-no-pie',
  '-Wl,--gc-sections,--as-needed',
  '-lhttp_parser',
  '-ljansson',
  '-lnghttp2',
  '-luv',
  '-lwslay',
  '-lyaml',
]

fuzz_objects = {}
fuzzers = []
foreach name, needs : fuzz_targets
  objects = []
  foreach source : basics + needs + ['tests/fuzz/@0@.c'.format(name)]
    if source not in fuzz_objects
      fuzz_objects += {
        source: custom_target(
          input: meson.project_source_root() / source,
          output: source.underscorify() + '.o',
          depfile: source.underscorify() + '.d',
          command: [clang, fuzz_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
        ),
      }
    endif
    objects += fuzz_objects[source]
  endforeach
  fuzzers += custom_target(
    input: objects,
    output: 'fuzz-' + name,
    command: [clang, '@INPUT@', fuzz_link_flags, '-o', '@OUTPUT@'],
  )
endforeach
alias_target('fuzzers', fuzzers)

# Never built: it tells the linter how these files are compiled.
linted = ['fuzz.c']
foreach name : fuzz_targets.keys()
  linted += name + '.c'
endforeach
static_library('linted', linted, dependencies: daemon, build_by_default: false)
