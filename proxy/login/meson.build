login = declare_dependency(
  dependencies: pool,
  link_with: static_library('login',
    'account.cpp',
    'auth_file.cpp',
    'challenge.cpp',
    'handshake.cpp',
    'policy.cpp',
    'startup.cpp',
    dependencies: pool))
