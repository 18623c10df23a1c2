# Codex, and OpenAI's SDKs: responses, chat, embeddings and the list of models.
deny:
  - api.openai.com/v1/organization/**  # admin keys and service accounts
  - api.openai.com/v1/realtime/client_secrets
  - api.openai.com/v1/realtime/sessions
  - api.openai.com/v1/realtime/transcription_sessions
  - api.openai.com/v1/chatkit/sessions
credential:
  names: [OPENAI_API_KEY, CODEX_API_KEY]
  required: true
  to:
    - POST,WEBSOCKET api.openai.com/v1/responses
    - POST api.openai.com/v1/responses/compact
    - POST api.openai.com/v1/responses/input_tokens
    - POST api.openai.com/v1/alpha/search  # Codex's web search
    - POST api.openai.com/v1/chat/completions
    - POST api.openai.com/v1/embeddings
    - GET api.openai.com/v1/models/**
  variables:
    OPENAI_API_KEY: "{placeholder}"
    CODEX_API_KEY: "{placeholder}"  # for `codex exec`
  files:
    # For interactive Codex, which reads neither variable.
    ~/.codex/auth.json: |
      {"auth_mode": "apikey", "OPENAI_API_KEY": "{placeholder}"}
files_without_tool:
  api.openai.com web_search:
    # With full access Codex would search live, whatever its config.toml prefers.
    /etc/codex/requirements.toml: |
      allowed_web_search_modes = ["cached"]
