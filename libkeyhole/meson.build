# A sanitized copy would load only into a program that is built in the same way.
if not sanitized
  libkeyhole = shared_library('keyhole', 'library.c',
    c_args: strict, dependencies: config, version: meson.project_version(), install: true,
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'library.map',
    link_depends: 'library.map')
  install_headers('include/keyhole.h')
  # Spelt out, or meson would make the libraries behind it a requirement for compiling.
  import('pkgconfig').generate(name: 'keyhole', description: 'Egress policies and their decisions',
    libraries: ['-L${libdir}', '-lkeyhole'])
  executable('decide', 'example/decide.c', c_args: strict, include_directories: 'include',
    link_with: libkeyhole, build_by_default: false)
endif
