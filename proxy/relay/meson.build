relay_deps = [config, pool, sql]
relay = declare_dependency(
  dependencies: relay_deps,
  link_with: static_library('relay',
    'footprint.cpp',
    'inbox.cpp',
    'inquiry.cpp',
    'prepared.cpp',
    'reader.cpp',
    'refusals.cpp',
    'relay.cpp',
    'replies.cpp',
    'shape.cpp',
    'state.cpp',
    'steps.cpp',
    'stopwatch.cpp',
    dependencies: relay_deps))
