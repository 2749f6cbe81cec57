explain_deps = [config, fanout, libpq, pool, sql]
explain = declare_dependency(
  dependencies: explain_deps,
  link_with: static_library('explain',
    'explain.cpp',
    'verdicts.cpp',
    dependencies: explain_deps))
