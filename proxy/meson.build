# Until their authors replace these lines, they switch off whatever needs them.
service = disabler()

subdir('sql')
subdir('login')
subdir('config')
subdir('explain')
subdir('admin')
subdir('server')
