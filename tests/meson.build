cmocka = dependency('cmocka')

# Each folder adds {name: [sources, dependencies]} for its programs.
unit_tests = {}
foreach folder : ['base', 'config', 'ca', 'http', 'net', 'wire', 'proxy', 'sandbox',
                  'aws', 'limits', 'monitor', 'request', 'scrub', 'store', 'token']
  subdir('unit' / folder)
endforeach

foreach name, parts : unit_tests
  program = executable('test_' + name, parts[0], dependencies: [cmocka, parts[1]], c_args: strict)
  test(name, program, protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 120)
endforeach

executable('keyhole-leakcheck', 'unconfined.c', dependencies: cli, c_args: strict)
# Its own proxy_main() keeps the real one from being linked.
executable('keyhole-puppet', 'puppet.c', '../cli/sanitizer.c', dependencies: [cli, confine],
  c_args: strict)

foreach name, library : {'proxy': proxy_library, 'broker': broker_library}
  executable(name + '-alone', 'alone.c', link_whole: library, dependencies: [broker_dependencies, confine])
endforeach
