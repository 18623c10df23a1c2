base_library = static_library('base',
  'arena.c', 'buffer.c', 'cache.c', 'encoding.c', 'error.c', 'file.c', 'memory.c', 'reader.c',
  'refusal.c', 'slice.c', 'table.c',
  c_args: strict, include_directories: root, dependencies: libsodium)
base = declare_dependency(link_with: base_library, include_directories: root,
  dependencies: libsodium)
