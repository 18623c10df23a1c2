# {name: dependencies} for targets/NAME.c, whose seeds are in corpus/NAME.
fuzz_targets = {
  'decision': [config],
  'dotenv': [cli],
  'graphql': [config],
  'inquiry': [config, declare_dependency(sources: files('../libkeyhole/library.c'))],
  'mask': [sandbox],
  'monitor_request': [supervisor],
  'path': [config],
  'policy': [cli],
  'proposal': [cli],
  'question': [ipc],
  'rule': [config],
  'store': [credentials],
  'ticket': [policy],
  'url': [config],
}
subdir('targets')

if get_option('fuzzer')
  steady_random = static_library('steady_random', 'steady_random.c', c_args: strict,
    dependencies: libsodium)
  driver = declare_dependency(link_args: '-fsanitize=fuzzer', link_whole: steady_random,
    dependencies: [base, libsodium])
else
  replay_library = static_library('replay', 'replay.c', c_args: strict, dependencies: base)
  driver = declare_dependency(link_whole: replay_library, dependencies: base)
endif

foreach name, dependencies : fuzz_targets
  program = executable('fuzz_' + name, 'targets' / name + '.c',
    dependencies: [driver, dependencies], c_args: strict)
  if not get_option('fuzzer')
    test('fuzz_' + name, program, args: meson.current_source_dir() / 'corpus' / name,
      protocol: 'tap', suite: 'fuzz')
  endif
endforeach
