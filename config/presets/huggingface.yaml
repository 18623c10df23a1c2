# Downloads of models and data sets from the Hugging Face Hub. No uploads and no inference.
allow:
  # Large files are redirected here, with a signed URL in place of the token.
  - GET,HEAD cdn-lfs.hf.co
  - GET,HEAD cdn-lfs-us-1.hf.co
  - GET,HEAD cdn-lfs-eu-1.hf.co
  - GET,HEAD cas-bridge.xethub.hf.co
  - GET,HEAD us.aws.cdn.hf.co
  - GET,HEAD us.gcp.cdn.hf.co
deny:
  # Each of these answers a GET with a new token.
  - huggingface.co/api/**/xet-read-token/**
  - huggingface.co/api/**/xet-write-token/**
  - huggingface.co/api/**/jwt
  - huggingface.co/oauth/**
variables:
  HF_HUB_DISABLE_XET: "1"  # plain downloads need no second token
  HF_HUB_DISABLE_TELEMETRY: "1"
credential:
  names: [HF_TOKEN]
  to:
    - GET,HEAD huggingface.co/*/resolve/**
    - GET,HEAD huggingface.co/*/*/resolve/**
    - GET,HEAD huggingface.co/datasets/*/*/resolve/**
    - GET,HEAD huggingface.co/api/resolve-cache/**
    - GET,HEAD huggingface.co/api/models/**
    - GET,HEAD huggingface.co/api/datasets/**
    - GET huggingface.co/api/whoami-v2
    # A revision may have slashes, as refs%2Fpr%2F1 does.
    - POST huggingface.co/api/models/*/*/paths-info/*/**
    - POST huggingface.co/api/datasets/*/*/paths-info/*/**
