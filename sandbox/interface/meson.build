sandbox_sources += files('diversion.c', 'interface.c', 'nft.c', 'ruleset.c')
