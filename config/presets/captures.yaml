# The captures that every policy with a secret has. They apply only on hosts with a secret.
oauth:  # RFC 6749 section 5.1, and OpenID Connect
  from:
    - POST */**/token
    - POST */**/access_token
  mark: grant_type
  values:
    - json:/access_token
    - json:/id_token
    - json:/*/access_token  # some vendors wrap the reply
    - form:access_token
    - form:id_token
  refresh: [json:/refresh_token, json:/*/refresh_token, form:refresh_token]
  expires: [json:/expires_in, json:/*/expires_in, form:expires_in]
  in:
    - header:Authorization
    - header:X-Api-Key
    - header:Api-Key
    - header:X-Goog-Api-Key
    - header:Private-Token
    - query:access_token  # RFC 6750 section 2.3
  # Any other value in these would log in to somebody else's account.
  back_in:
    - form:refresh_token
    - form:subject_token
    - form:actor_token
    - form:client_secret
    - form:client_assertion
    - form:assertion
    - form:password
    - json:/refresh_token
    - json:/subject_token
    - json:/actor_token
    - json:/client_secret
    - json:/client_assertion
    - json:/assertion
    - json:/password
github-installation:
  from: POST */**/installations/*/access_tokens
  values: json:/token
  expires: json:/expires_at
