# They are applied in this order: one that needs a secret comes before one that only uses it.
preset_names = ['anthropic', 'openai', 'gemini', 'github-write', 'github', 'npm', 'pypi', 'crates',
  'go', 'maven', 'apt', 'conda', 'images', 'huggingface', 'mcp']
preset_rows = []
foreach name : preset_names + ['../captures']
  text = import('fs').read(name + '.yaml')
  literal = text.replace('\\', '\\\\').replace('"', '\\"').replace('?', '\\?').replace('\n', '\\n')
  if name == '../captures'
    built_in_captures = literal
  else
    preset_rows += '    {"' + name + '", "' + literal + '", NULL},'
  endif
endforeach
preset_table = configure_file(input: 'table.c.in', output: 'table.c',
  configuration: {'ROWS': '\n'.join(preset_rows), 'CAPTURES': built_in_captures})
