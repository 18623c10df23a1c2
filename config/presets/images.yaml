# Pulls of public container images. No pushes. Name the preset once for each registry.
host:
  hint: "it is the start of an image's name, such as docker.io or ghcr.io"
  several: true
allow:
  - "GET,HEAD {origin}/v2/"
  - "GET,HEAD {origin}/v2{path}/**"
  # Even an anonymous pull needs a token. Registries differ in where they issue it.
  - "GET {origin}/token/**"
  - "GET {origin}/v2/auth"
  - "GET {origin}/v2/token"
  - "GET {origin}/oauth2/token"
  - "GET {origin}/service/token"
  - "GET {origin}/artifactory/api/docker/*/v2/token"
allow_for_host:
  docker.io:
    - "GET,HEAD registry-1.docker.io/v2/"
    - "GET,HEAD registry-1.docker.io/v2{path}/**"
    - "GET,HEAD index.docker.io/v2/"
    - "GET,HEAD index.docker.io/v2{path}/**"
    - GET auth.docker.io/token
    # Layers are redirected here, with a signed URL.
    - GET,HEAD production.cloudflare.docker.com/registry-v2/**
    - GET,HEAD production.cloudfront.docker.com/registry-v2/**
  ghcr.io:
    - GET,HEAD pkg-containers.githubusercontent.com
  quay.io:
    - GET,HEAD cdn01.quay.io
    - GET,HEAD cdn02.quay.io
    - GET,HEAD cdn03.quay.io
