protocol_deps = [fmt, libuv, openssl, threads]
protocol = declare_dependency(
  include_directories: root,
  dependencies: protocol_deps,
  link_with: static_library('protocol',
    'buffer.cpp',
    'error.cpp',
    include_directories: root, dependencies: protocol_deps))
