foreach name : ['address', 'decision', 'policy', 'rule_property', 'url']
  unit_tests += {'config_' + name: [files(name + '_test.c', 'fixture.c'), [config]]}
endforeach
