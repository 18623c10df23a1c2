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
  login:  # Codex with a ChatGPT account
    name: openai
    to:
      - POST,WEBSOCKET chatgpt.com/backend-api/codex/responses
      - POST chatgpt.com/backend-api/codex/responses/compact
      - POST chatgpt.com/backend-api/codex/alpha/search
      - GET chatgpt.com/backend-api/codex/models
      - GET chatgpt.com/backend-api/wham/accounts/check
      - GET chatgpt.com/backend-api/wham/config/bundle  # a workspace's restrictions on the client
      - GET chatgpt.com/backend-api/wham/usage
    variables: {}
    files:
      # With this date, Codex sees no need to refresh.
      ~/.codex/auth.json: |
        {"auth_mode": "chatgpt", "last_refresh": "2200-01-01T00:00:00Z", "tokens": {
         "id_token": "eyJhbGciOiJub25lIn0.{claims}.none", "account_id": "{account}",
         "access_token": "{placeholder}", "refresh_token": "kept-by-keyhole"}}
files_without_tool:
  api.openai.com,chatgpt.com web_search:
    # With full access Codex would search live, whatever its config.toml prefers.
    /etc/codex/requirements.toml: |
      allowed_web_search_modes = ["cached"]
