# The Gemini API with an API key: generation, embeddings and the list of models.
deny:
  - generativelanguage.googleapis.com/*/auth_tokens*
  - generativelanguage.googleapis.com/*/authTokens*
credential:
  names: [GEMINI_API_KEY, GOOGLE_API_KEY]
  required: true
  in: ["header:X-Goog-Api-Key", "header:Authorization", "query:key"]
  to:
    - POST generativelanguage.googleapis.com/v1*/models/*:generateContent
    - POST generativelanguage.googleapis.com/v1*/models/*:streamGenerateContent
    - POST generativelanguage.googleapis.com/v1*/models/*:countTokens
    - POST generativelanguage.googleapis.com/v1*/models/*:embedContent
    - POST generativelanguage.googleapis.com/v1*/models/*:batchEmbedContents
    - POST generativelanguage.googleapis.com/v1*/openai/chat/completions
    - GET generativelanguage.googleapis.com/v1*/models/**
  variables:
    GEMINI_API_KEY: "{placeholder}"
