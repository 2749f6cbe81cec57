# Unit tests that need a server read its connection string from PGFAN_TEST_DSN, which tests/run sets.
unit_sources = files(
  'unit/main.cpp',
  'unit/auth_file_test.cpp',
  'unit/dial_test.cpp',
  'unit/framer_test.cpp',
  'unit/scram_test.cpp',
  'unit/simulation_test.cpp',
  'unit/stream_test.cpp',
  'unit/upstream_test.cpp',
  'unit/sql_effects_test.cpp',
  'unit/sql_read_test.cpp',
  'unit/sql_scan_test.cpp',
)

simulation = declare_dependency(
  dependencies: session,
  link_with: static_library('simulation', 'simulation/server.cpp', 'simulation/world.cpp',
    dependencies: session, build_by_default: false))

unit_deps = [
  simulation,
  protocol,
  libpq,
  login,
  sql,
]

# Each NAME is fuzz/NAME_fuzz.cpp, with seed inputs in fuzz/NAME_corpus/ if it has any.
fuzz_targets = [
  'login',
  'messages',
  'sql',
]

doctest = dependency('doctest', required: false, disabler: true)
test('unit', executable('unit_tests', unit_sources,
  cpp_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  dependencies: [doctest, unit_deps],
  build_by_default: false), timeout: 300)

if cpp.get_id() == 'clang'
  foreach name : fuzz_targets
    executable(name + '_fuzz', 'fuzz' / name + '_fuzz.cpp',
      link_args: '-fsanitize=fuzzer',
      dependencies: unit_deps,
      build_by_default: false)
  endforeach
endif
