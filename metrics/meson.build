metrics_deps = [dependency('prometheus-cpp-core'), threads]
metrics = declare_dependency(
  include_directories: root,
  dependencies: metrics_deps,
  link_with: static_library('metrics',
    'history.cpp',
    'registry.cpp',
    'snapshot.cpp',
    include_directories: root, dependencies: metrics_deps))

json = dependency('nlohmann_json')
endpoint = declare_dependency(
  dependencies: metrics,
  link_with: static_library('endpoint',
    'endpoint.cpp',
    'status.cpp',
    configure_file(input: 'page.cpp.in', output: 'page.cpp',
      configuration: {'PAGE': import('fs').read('page.html')}),
    dependencies: [metrics, json, dependency('cpp-httplib')]))
