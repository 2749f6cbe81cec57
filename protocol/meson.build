protocol_deps = [absl, dependency('icu-uc'), fmt, libuv, openssl, threads]
protocol = declare_dependency(
  include_directories: root,
  dependencies: protocol_deps,
  link_with: static_library('protocol',
    'buffer.cpp',
    'crypto.cpp',
    'error.cpp',
    'framer.cpp',
    'loop.cpp',
    'messages.cpp',
    'neighbours.cpp',
    'resolver.cpp',
    'scram.cpp',
    'socket.cpp',
    'stream.cpp',
    'tls_context.cpp',
    'tls_session.cpp',
    include_directories: root, dependencies: protocol_deps))
