#include "cli/installation.h"

#include <stdlib.h>

#include "cli/state.h"

bool installation_open(struct installation *installation, struct error *error)
{
    *installation = (struct installation){.state = state_folder(error), .authority = {-1, -1}};
    return installation->state && state_read_seed(installation->state, installation->seed, error) &&
           authority_files_open(installation->state, &installation->authority, error);
}

void installation_close(struct installation *installation)
{
    authority_files_close(&installation->authority);
    free(installation->state);
}
