#include "broker/broker.h"
#include "lib/base/program.h"

int main(int argc, char **argv)
{
    program_init();
    return broker_main(argc, argv);
}
