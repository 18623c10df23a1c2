foreach name : ['address', 'ask', 'decision', 'foreign_pattern', 'graphql', 'learning', 'policy',
                'proposal', 'rule_index', 'rule_property', 'tunnels', 'url']
  unit_tests += {'config_' + name: [files(name + '_test.c', 'fixture.c'), [config]]}
endforeach
