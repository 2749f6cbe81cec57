subdir('sql')
subdir('login')
subdir('config')
subdir('relay')
subdir('fanout')
subdir('session')
subdir('worker')
service = declare_dependency(
  dependencies: worker,
  link_with: static_library('service', 'service.cpp', dependencies: worker))
subdir('explain')
subdir('admin')
subdir('server')
