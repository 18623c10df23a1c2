#include "lib/base/program.h"
#include "proxy/proxy.h"

int main(void)
{
    program_init();
    return proxy_main();
}
