#include "credentials/token/helper.h"
#include "lib/base/program.h"

int main(int argc, char **argv)
{
    program_init();
    return token_main(argc, argv);
}
