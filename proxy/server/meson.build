server = declare_dependency(
  dependencies: admin,
  link_with: static_library('server',
    'http.cpp',
    'listener.cpp',
    'log.cpp',
    'overflow.cpp',
    'server.cpp',
    'watch.cpp',
    cpp_args: version_flag, dependencies: [admin, endpoint, json, spdlog]))
