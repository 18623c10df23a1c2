url_dependencies = [base]
url_library = static_library('url',
  'address.c',
  'destination.c',
  'url.c',
  c_args: strict, dependencies: url_dependencies)
url = declare_dependency(link_with: url_library, dependencies: url_dependencies)
