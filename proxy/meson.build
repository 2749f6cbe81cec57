# Until their authors replace these lines, they switch off whatever needs them.
explain = disabler()
service = disabler()

subdir('sql')
subdir('login')
subdir('config')
subdir('admin')
subdir('server')
