#include "spotweld.h"

const char *sw_version(void)
{
    return SPOTWELD_VERSION;
}
