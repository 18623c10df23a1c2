held_rows = []
foreach line : import('fs').read('held.txt').split('\n')
  if line != '' and not line.startswith('#')
    held_rows += '    "' + line + '",'
  endif
endforeach
sandbox_sources += configure_file(input: 'held_table.c.in', output: 'held_table.c',
  configuration: {'ROWS': '\n'.join(held_rows)})

sandbox_sources += files(
  'apply.c', 'base.c', 'bring_in.c', 'changes.c', 'content.c', 'entries.c', 'finish.c', 'journal.c',
  'live.c', 'masks.c', 'plan.c', 'prepare.c', 'records.c', 'replace.c', 'rules.c', 'search.c',
  'storage.c', 'summary.c', 'sync.c', 'tree.c', 'watches.c', 'workspace.c')
