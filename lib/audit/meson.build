audit_library = static_library('audit', 'ration.c', 'record.c',
  c_args: strict, dependencies: base)
audit = declare_dependency(link_with: audit_library, dependencies: base)
