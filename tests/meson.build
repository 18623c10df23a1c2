cmocka = dependency('cmocka')

# Each folder adds {name: [sources, dependencies]} for its programs.
unit_tests = {}
foreach folder : ['base', 'config', 'ca', 'http', 'net', 'wire', 'proxy', 'broker', 'sandbox']
  subdir('unit' / folder)
endforeach

foreach name, parts : unit_tests
  program = executable('test_' + name, parts[0], dependencies: [cmocka, parts[1]], c_args: strict)
  test(name, program, protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 120)
endforeach
