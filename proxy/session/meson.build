session = declare_dependency(
  dependencies: fanout,
  link_with: static_library('session',
    'session.cpp',
    'tenancy.cpp',
    dependencies: fanout))
