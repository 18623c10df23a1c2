# Reading from GitHub: clone, fetch, downloads, and the gh commands that change nothing.
allow:
  # Downloads are redirected here, with a signed URL in place of the token.
  - GET,HEAD codeload.github.com
  - GET,HEAD objects.githubusercontent.com
  - GET,HEAD release-assets.githubusercontent.com
  - GET,HEAD raw.githubusercontent.com
  - GET,HEAD github-cloud.githubusercontent.com/alambic/media/**  # Git LFS
deny:
  - github.com:443/login/**  # with the port, so that tcp://github.com:22 can be allowed too
  - api.github.com/app/**
  - api.github.com/app-manifests/**
  - api.github.com/applications/**
  - api.github.com/authorizations/**
  - api.github.com/copilot_internal/**
  - api.github.com/**/actions/runners/registration-token
  - api.github.com/**/actions/runners/remove-token
  - api.github.com/**/actions/runners/generate-jitconfig
  - POST api.github.com/user/keys
  - POST api.github.com/repos/*/*/keys
  - POST api.github.com/repositories/*/keys
graphql_read_only:
  - api.github.com/graphql
variables:
  GH_NO_UPDATE_NOTIFIER: "1"
  # Remotes written for SSH go over HTTPS. git reads this variable, which `git -c` sets, last of
  # all. Gemini CLI turns off git's files, and empties the list of helpers through GIT_CONFIG_COUNT.
  GIT_CONFIG_PARAMETERS: >-
    'url.https://github.com/.insteadOf=git@github.com:'
    'url.https://github.com/.insteadOf=ssh://git@github.com/'
credential:
  names: [GITHUB_TOKEN, GH_TOKEN]
  login: {name: github}
  wider: github-write
  to:
    # A push is refused at info/refs, the one place where git shows the reason.
    - GET github.com/*/*/info/refs?service=git-upload-pack
    - POST github.com/*/*/git-upload-pack
    - POST github.com/*/*/info/lfs/objects/batch
    - GET,HEAD github.com/*/*/archive/**
    - GET,HEAD github.com/*/*/raw/**
    - GET,HEAD github.com/*/*/releases/**
    - POST api.github.com/graphql
    - GET,HEAD api.github.com/?
    - GET,HEAD api.github.com/meta
    - GET,HEAD api.github.com/rate_limit
    - GET,HEAD api.github.com/repos/**
    - GET,HEAD api.github.com/repositories/**
    - GET,HEAD api.github.com/search/**
    - GET,HEAD api.github.com/orgs/*
    - GET,HEAD api.github.com/orgs/*/repos
    - GET,HEAD api.github.com/user
    - GET,HEAD api.github.com/user/orgs
    - GET,HEAD api.github.com/user/repos
    - GET,HEAD api.github.com/users/**
  variables:
    GITHUB_TOKEN: "{placeholder}"
    GH_TOKEN: "{placeholder}"
    # git reads neither variable by itself.
    GIT_CONFIG_PARAMETERS: >-
      'url.https://github.com/.insteadOf=git@github.com:'
      'url.https://github.com/.insteadOf=ssh://git@github.com/'
      'credential.https://github.com.helper=!f()
      { echo username=x-access-token; printf password=; printenv GH_TOKEN; }; f'
