held_rows = []
foreach line : import('fs').read('held.txt').split('\n')
  if line != '' and not line.startswith('#')
    held_rows += '    "' + line + '",'
  endif
endforeach
held_table = configure_file(input: 'held_table.c.in', output: 'held_table.c',
  configuration: {'ROWS': '\n'.join(held_rows)})

