/* Writes a loop or a branch on a sheet. It carries the variables that it uses, and gives back those
 * that it writes. */
#ifndef IMPORT_TENSORFLOW_BLOCKS_H
#define IMPORT_TENSORFLOW_BLOCKS_H

#include "import/tensorflow/sheets.h"

enum { TF_LOOP_TEST, TF_LOOP_BODY };
enum { TF_IF = 0 };

/* Writes a part of a loop, given its states, or a way of a branch. Returns its results. */
typedef tf_values tf_part_writer(void *state, tf_sheet *sheet, int part, tf_values states);

/* Returns the last states. */
tf_values tf_write_loop(tf_sheet *around, tf_values first, tf_part_writer *write, void *state);

/* `ways` is TF_IF, whose way 1 is the true one, or the number of ways of a Case. If the selector is
 * a constant, only its way is written, on `around`. Returns the results. */
tf_values tf_write_branch(tf_sheet *around, tf_value selector, int ways, tf_part_writer *write,
                          void *state);

/* A ref's value at this point. Anything else stays as it is. */
tf_value tf_settle(tf_sheet *sheet, tf_value value);

#endif
