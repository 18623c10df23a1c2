subdir('unit')

executable('keyhole-leakcheck', cli_main, 'unconfined.c', dependencies: cli, c_args: strict)
# Its own proxy_main() keeps the real one from being linked.
executable('keyhole-puppet', cli_main, 'puppet.c', '../cli/sanitizer.c',
  dependencies: [cli, confine], c_args: strict)
