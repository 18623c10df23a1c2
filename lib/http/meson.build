llhttp_source = get_option('llhttp_source')
llhttp = dependency('', required: false)
if llhttp_source == ''
  llhttp = dependency('libllhttp', version: '>= 9', required: false, method: 'pkg-config')
endif

if not llhttp.found()
  # Debian 12 ships llhttp only as source, in node-llhttp.
  llhttp_headers = llhttp_source == '' ? '/usr/share/include/llhttp' : llhttp_source
  llhttp_source = llhttp_source == '' ? '/usr/share/llhttp' : llhttp_source
  if not import('fs').is_file(llhttp_source / 'llhttp.c')
    error('llhttp is missing: install libllhttp 9 or node-llhttp, or set -Dllhttp_source=FOLDER')
  endif
  llhttp_include = include_directories(llhttp_headers, is_system: true)
  llhttp_library = static_library('llhttp',
    llhttp_source / 'llhttp.c', llhttp_source / 'api.c', llhttp_source / 'http.c',
    c_args: ['-DLLHTTP_STRICT_MODE=1', '-w'], include_directories: llhttp_include)
  llhttp = declare_dependency(link_with: llhttp_library, include_directories: llhttp_include)
endif

http_library = static_library('http',
  'http1_head.c', 'http1_parser.c', 'http1_writer.c', 'http2_fields.c', 'message.c',
  'http2_grammar.c', 'json_stream.c', 'json_text.c', 'websocket.c',
  c_args: strict, dependencies: [base, libcrypto, libnghttp2, llhttp])
http = declare_dependency(link_with: http_library, dependencies: [base, libcrypto, libnghttp2, llhttp])
