/* Files that people take for models that the engine can read. */
#ifndef IMPORT_FOREIGN_H
#define IMPORT_FOREIGN_H

#include "import/wire.h"

/* What the file seems to be, and the way from there to a model; NULL if it is none of these. */
const char *import_describe_foreign(wire_bytes bytes);

/* The same for a side file that is too short: what a download or a checkout left in its place. */
const char *import_describe_stand_in(wire_bytes bytes);

/* For a file of no known kind: the same by its name. */
const char *import_describe_by_name(const char *path);

/* Whether its start has no control characters but white space. */
bool import_is_text(wire_bytes bytes);

#endif
