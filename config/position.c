#include "config/position.h"

void error_format_position(struct error *error, struct position position)
{
    if (position.line)
        error_format_context(error, "%s:%u:%u", position.file, position.line, position.column);
    else
        error_format_context(error, "%s", position.file);
}
