metrics_deps = [dependency('prometheus-cpp-core'), threads]
metrics = declare_dependency(
  include_directories: root,
  dependencies: metrics_deps,
  link_with: static_library('metrics',
    'history.cpp',
    'registry.cpp',
    include_directories: root, dependencies: metrics_deps))
