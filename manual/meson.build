# These come from running the program for its --help, which a cross build cannot do.
# Instrumented builds are not for installing.
if meson.is_cross_build() or sanitized or get_option('fuzzer')
  subdir_done()
endif

data = get_option('datadir')
custom_target('manual',
  command: [find_program('python3'), '-B', '-m', 'manual', keyhole, '@OUTDIR@', preset_names],
  env: {'PYTHONPATH': meson.project_source_root()},
  depend_files: files('__main__.py', 'commands.py', 'roff.py', 'shells.py',
    'keyhole.1.in', 'keyhole-policy.5.in', 'keyhole.bash.in', '_keyhole.in', 'keyhole.fish.in'),
  output: ['keyhole.1', 'keyhole-policy.5', 'keyhole.bash', '_keyhole', 'keyhole.fish'],
  install: true,
  install_dir: [get_option('mandir') / 'man1', get_option('mandir') / 'man5',
    data / 'bash-completion/completions', data / 'zsh/site-functions',
    data / 'fish/vendor_completions.d'])
