install_man('pgfan.1')

configure_file(input: 'pgfan.service.in', output: 'pgfan.service',
  configuration: {'BINDIR': get_option('prefix') / get_option('bindir')},
  install_dir: get_option('prefix') == '/usr' ? '/lib/systemd/system' : 'lib/systemd/system')

# The config goes in as an example, so that installing again never overwrites a live one.
manual = get_option('datadir') / 'doc' / 'pgfan'
install_data('pgfan.toml', 'monitoring/alerts.yml', 'monitoring/dashboard.json',
  install_dir: manual / 'examples')
install_subdir(meson.project_source_root() / 'docs', install_dir: manual, strip_directory: true)
