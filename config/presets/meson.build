preset_rows = []
foreach name : ['anthropic', 'openai', 'gemini', 'github', 'github-write', 'npm', 'pypi', 'crates',
                'go', 'maven', 'apt', 'huggingface']
  text = import('fs').read(name + '.yaml')
  literal = text.replace('\\', '\\\\').replace('"', '\\"').replace('?', '\\?').replace('\n', '\\n')
  preset_rows += '    {"' + name + '", "' + literal + '"},'
endforeach
preset_table = configure_file(input: 'table.c.in', output: 'table.c',
  configuration: {'ROWS': '\n'.join(preset_rows)})
