#include "broker/broker.h"
#include "lib/base/program.h"

int main(void)
{
    program_init();
    return broker_main();
}
