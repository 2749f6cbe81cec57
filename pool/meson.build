pool_deps = [protocol, metrics, libpq, spdlog]
pool = declare_dependency(
  dependencies: pool_deps,
  link_with: static_library('pool',
    'attempt.cpp',
    'cancel.cpp',
    'conninfo.cpp',
    'credentials.cpp',
    'dial.cpp',
    'link.cpp',
    'prover.cpp',
    'server_facts.cpp',
    'text_file.cpp',
    'upstream.cpp',
    dependencies: pool_deps))
