base_library = static_library('base',
  'arena.c', 'budget.c', 'buffer.c', 'cache.c', 'encoding.c', 'error.c', 'file.c', 'forked.c', 'locked.c',
  'memory.c', 'packet.c', 'process.c', 'program.c', 'reader.c', 'refusal.c', 'slice.c', 'spelling.c', 'table.c', 'token_bucket.c',
  'words.c',
  c_args: strict, include_directories: root, dependencies: libsodium)
base = declare_dependency(link_with: base_library, include_directories: root,
  dependencies: libsodium)

# Apart from the rest, so that a test binary can link a substitute.
confine_library = static_library('confine', 'confine.c',
  c_args: [strict, sanitized ? ['-DKEYHOLE_SANITIZED'] : []], dependencies: [base, libseccomp])
confine = declare_dependency(link_with: confine_library, dependencies: [base, libseccomp])

sanitizer_options = sanitized ? files('sanitizer.c') : []
