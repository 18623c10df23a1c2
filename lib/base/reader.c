#include "lib/base/reader.h"

uint8_t reader_choice(struct reader *reader, unsigned count)
{
    uint8_t choice = reader_u8(reader);
    if (choice < count)
        return choice;
    *reader = (struct reader){.failed = true};
    return 0;
}

bool reader_done(const struct reader *reader)
{
    return !reader->failed && reader->rest.length == 0;
}
