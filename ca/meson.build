ca_library = static_library('ca', 'authority.c', 'bundle.c', 'certificate.c', 'chain.c', 'files.c',
  'format.c', 'java_store.c', 'stored.c', 'supplied.c',
  c_args: strict, dependencies: [base, libcrypto])
ca = declare_dependency(link_with: ca_library, dependencies: [base, libcrypto])
