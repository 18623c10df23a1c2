project('keyhole', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=c17', 'buildtype=debugoptimized', 'warning_level=2', 'b_pie=true',
    'b_asneeded=true'])

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'

add_project_arguments('-D_GNU_SOURCE', '-DKEYHOLE_VERSION="@0@"'.format(meson.project_version()),
  language: 'c')

hardening = ['-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection=full',
  '-ftrivial-auto-var-init=zero', '-fno-strict-aliasing', '-fno-delete-null-pointer-checks']
if sanitized
  hardening += ['-fno-sanitize-recover=all']
elif get_option('optimization') not in ['0', 'plain']
  # FORTIFY needs the optimiser, and hides accesses from the sanitizers.
  hardening += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3']
endif
add_project_arguments(cc.get_supported_arguments(hardening), language: 'c')
add_project_link_arguments('-Wl,-z,relro', '-Wl,-z,now', '-Wl,-z,noexecstack', language: 'c')
# Each executable keeps only the functions that it can reach. The sanitizers refer to them all.
if not sanitized
  add_project_arguments('-ffunction-sections', '-fdata-sections', language: 'c')
  add_project_link_arguments('-Wl,--gc-sections', language: 'c')
endif
if get_option('fuzzer')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

# For our own code only: llhttp's generated source is compiled as it comes.
strict = cc.get_supported_arguments('-Wconversion', '-Wshadow', '-Wformat=2', '-Wvla', '-Wundef',
  '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wimplicit-fallthrough', '-Wwrite-strings')
if get_option('tests')
  strict += ['-Werror']
endif

root = include_directories('.')
threads = dependency('threads')
libcrypto = dependency('libcrypto', version: '>= 3.0')
libssl = dependency('libssl', version: '>= 3.0')
libevent = dependency('libevent_core', version: '>= 2.1')
libcares = dependency('libcares', version: '>= 1.18')
libnghttp2 = dependency('libnghttp2', version: '>= 1.52')
# This leaves out its old names, such as buffer_free, which clash with ours.
libssh = declare_dependency(dependencies: dependency('libssh', version: '>= 0.10'),
  compile_args: '-DLIBSSH_LEGACY_0_4')
libsodium = dependency('libsodium')
jansson = dependency('jansson')
zlib = dependency('zlib')
libbrotlidec = dependency('libbrotlidec')
libzstd = dependency('libzstd', version: '>= 1.4')
libidn = dependency('libidn')
libyaml = dependency('yaml-0.1')
libseccomp = dependency('libseccomp', version: '>= 2.5')
# Only its header is used here: `keyhole check` loads the library, so that other commands start without it.
dependency('libpsl')

# Each folder is a static library that names what it may use, so the layering is in the build.
subdir('lib/base')
subdir('lib/url')
subdir('lib/http')
subdir('lib/net')
subdir('policy')
subdir('config')
subdir('ipc')
subdir('worker')
subdir('filter')
subdir('credentials')
subdir('session')
subdir('connector')
subdir('proxy')
subdir('broker')
subdir('postgres')
subdir('ssh')
subdir('signer')
subdir('sandbox')
subdir('supervisor')
subdir('libexec/keyhole')
subdir('cli')
subdir('libkeyhole')
subdir('manual')
subdir('bench')
if get_option('tests')
  subdir('tests')
endif
if get_option('tests') or get_option('fuzzer')
  subdir('fuzz')
endif
