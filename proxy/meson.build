# Until their authors replace these lines, they switch off whatever needs them.
login = disabler()
explain = disabler()
service = disabler()

subdir('config')
subdir('admin')
subdir('server')
