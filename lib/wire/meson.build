wire_library = static_library('wire', 'frame.c', 'wire.c',
  c_args: strict, dependencies: [http, net])
wire = declare_dependency(link_with: wire_library, dependencies: [http, net])
