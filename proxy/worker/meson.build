worker = declare_dependency(
  dependencies: [login, session],
  link_with: static_library('worker',
    'client.cpp',
    'directory.cpp',
    'loans.cpp',
    'lookup.cpp',
    'worker.cpp',
    dependencies: [login, session]))
