project('pgfan', 'cpp', version: '0.1.0', meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'warning_level=2', 'werror=true', 'buildtype=release',
    'b_ndebug=if-release'])

cpp = meson.get_compiler('cpp')
if cpp.get_id() == 'gcc'
  # When it optimises, g++ 12 raises these falsely inside std::string, fmt and Abseil. Clang checks
  # the same code.
  add_project_arguments('-Wno-restrict', '-Wno-stringop-overflow', '-Wno-maybe-uninitialized',
    '-fno-semantic-interposition', language: 'cpp')
  if get_option('buildtype') == 'release'
    # The relay is many small functions in different files.
    add_project_arguments('-flto=auto', language: 'cpp')
    add_project_link_arguments('-flto=auto', '-Wno-stringop-overflow', language: 'cpp')
  endif
endif
root = include_directories('.')
version_flag = '-DPGFAN_VERSION="@0@"'.format(meson.project_version())

absl = [dependency('absl_flat_hash_map'), dependency('absl_inlined_vector'), dependency('absl_strings')]
fmt = dependency('fmt')
libpq = dependency('libpq', include_type: 'system')
libuv = dependency('libuv')
openssl = dependency('openssl')
spdlog = dependency('spdlog')
threads = dependency('threads')

subdir('protocol')
subdir('metrics')
subdir('pool')
subdir('proxy')

executable('pgfan', 'proxy/main.cpp', cpp_args: version_flag, install: true,
  dependencies: [server, explain, dependency('CLI11')])

subdir('deploy')
subdir('tests')
