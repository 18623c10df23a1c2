broker_sources += files('authorization.c', 'canonical.c', 'chunks.c', 'credentials.c', 'signature.c', 'signing.c')
