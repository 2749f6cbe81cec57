config = declare_dependency(
  include_directories: root,
  dependencies: login,
  link_with: static_library('config',
    'config.cpp',
    'document.cpp',
    'load.cpp',
    'settings.cpp',
    'units.cpp',
    dependencies: [login, dependency('tomlplusplus')]))
