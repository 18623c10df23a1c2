#include "lib/base/program.h"
#include "proxy/proxy.h"

int main(int argc, char **argv)
{
    program_init();
    return proxy_main(argc, argv);
}
