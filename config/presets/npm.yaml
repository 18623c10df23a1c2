# Installs and audits from one npm registry, for npm, pnpm, Yarn and Corepack. No publishing.
host:
  hint: "`npm config get registry` prints yours"
deny:
  # With the port, so that SSH to the same host can be allowed too.
  - "{host_with_port}/-/npm/v1/tokens/**"
  - "{host_with_port}/-/npm/v1/oidc/**"
  - "{host_with_port}/-/user/**"
  - "{host_with_port}/-/v1/login/**"
  - "{host_with_port}/-/v1/done/**"
  - "{host_with_port}/auth/*"  # Artifactory answers with an npmrc that holds a login
variables:
  NPM_CONFIG_REGISTRY: "{url}/"
  NPM_CONFIG_UPDATE_NOTIFIER: "false"
  PNPM_CONFIG_REGISTRY: "{url}/"
  PNPM_CONFIG_UPDATE_NOTIFIER: "false"
  YARN_REGISTRY: "{url}/"  # Yarn 1
  YARN_NPM_REGISTRY_SERVER: "{url}"
  YARN_UNSAFE_HTTP_WHITELIST: "{host_alone}"  # for a mirror that was named with http://
  YARN_ENABLE_TELEMETRY: "0"
  COREPACK_NPM_REGISTRY: "{url}"
credential:
  names: [NPM_TOKEN]
  to:
    - "GET,HEAD {url}/**"
    - "POST {url}/-/npm/v1/security/advisories/bulk"
    - "POST {url}/-/npm/v1/security/audits"
    - "POST {url}/-/npm/v1/security/audits/quick"
  variables:
    NPM_CONFIG_GLOBALCONFIG: "{files}/npmrc"
    PNPM_CONFIG_NPMRC_AUTH_FILE: "{files}/npmrc"
    YARN_NPM_AUTH_TOKEN: "{placeholder}"
    YARN_NPM_ALWAYS_AUTH: "true"
    COREPACK_NPM_TOKEN: "{placeholder}"
  files:
    # npm reads the variable only where an npmrc refers to it.
    npmrc: |
      //{host}/:_authToken=${NPM_TOKEN}
    # Yarn 1 reads no variable that npm would ignore, but it alone looks above the project.
    ../.npmrc: |
      //{host}/:_authToken={placeholder}
      //{host}/:always-auth=true
