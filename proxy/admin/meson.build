admin = declare_dependency(
  dependencies: service,
  link_with: static_library('admin',
    'client.cpp',
    'console.cpp',
    'reports.cpp',
    cpp_args: version_flag, dependencies: [service, spdlog]))
