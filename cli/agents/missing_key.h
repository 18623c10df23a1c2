/* Asks for the key that a preset lacks, and stores it. Only a short-lived child handles it. */
#pragma once

#include "config/preset.h"

/* The first of the preset's names that has a value in our environment, to be freed; or null. */
char *missing_key_find_variable(const struct preset_use *use);
MUST_CHECK bool missing_key_ask(const struct preset_use *use, struct error *error);
