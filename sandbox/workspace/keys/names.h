/* Which files may hold keys, and in what format, by their names. */
#pragma once

enum key_format {
    FORMAT_NONE,  /* not a key file */
    FORMAT_LINES, /* NAME=VALUE: dotenv, shell, INI, properties; or a URL on each line */
    FORMAT_TOML,  /* and Terraform's variables */
    FORMAT_YAML,
    FORMAT_JSON,
    FORMAT_NETRC,
    FORMAT_PGPASS,
    FORMAT_PEM,    /* hidden unless all that it holds is public */
    FORMAT_OPAQUE, /* always hidden */
};

enum key_format key_file_format(const char *path);
