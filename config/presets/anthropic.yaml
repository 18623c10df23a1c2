# Claude Code, and Anthropic's SDKs: messages and the list of models.
allow:
  - GET platform.claude.com/v1/oauth/hello  # a first interactive run exits without it
  - GET api.anthropic.com/api/web/domain_info  # before a WebFetch; sent on only for allowed hosts
deny:
  - api.anthropic.com/api/oauth/claude_cli/create_api_key
  - api.anthropic.com/v1/oauth/token
  - api.anthropic.com/v1/organizations/**  # keys, invitations and members
  - platform.claude.com/v1/oauth/token
credential:
  # Only one is set, since the client lets the first override the others.
  names: [ANTHROPIC_API_KEY, CLAUDE_CODE_OAUTH_TOKEN, ANTHROPIC_AUTH_TOKEN]
  required: true
  to:
    - POST api.anthropic.com/v1/messages
    - POST api.anthropic.com/v1/messages/count_tokens
    - GET api.anthropic.com/v1/models/**
    - GET,HEAD api.anthropic.com/api/hello
    # An organisation's restrictions on the client should reach it here too.
    - GET api.anthropic.com/api/claude_code/settings
    - GET api.anthropic.com/api/claude_code/policy_limits
variables:
  # Updates, telemetry and error reports would only be refused.
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
