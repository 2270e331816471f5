#include "import/model.h"

#include <string.h>

const import_mapping *import_find_mapping(const import_mapping *mappings, const char *framework,
                                          const char *op)
{
    for (const import_mapping *m = mappings; m; m = m->next)
        if (strcmp(m->op, op) == 0 && strcmp(m->framework, framework) == 0)
            return m;
    return NULL;
}
