# It is loaded into other programs, so it gets none of this build's flags, such as sanitizers.
preload_library = custom_target(input: 'gvisor_preload.c', output: 'gvisor_preload.so',
  command: [cc.cmd_array(), '-D_GNU_SOURCE', '-Os', '-s', '-shared', '-fPIC', '-nostartfiles',
    '-Wl,-z,noseparate-code,-z,relro,-z,now', '-o', '@OUTPUT@', '@INPUT@'])
preload_array = custom_target(input: preload_library, output: 'gvisor_preload_array.c',
  command: [find_program('embed'), 'gvisor_preload', '@INPUT@'], capture: true)
