loop_library = static_library('loop', 'loop.c',
  c_args: strict, dependencies: [base, libevent, threads])
loop = declare_dependency(link_with: loop_library, dependencies: [base, libevent, threads])
