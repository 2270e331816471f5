/* A SavedModel's variables: an index, and shards with the tensors' bytes. Everything here raises,
 * in the name of the file that is at fault. */
#ifndef IMPORT_TENSORFLOW_CHECKPOINT_H
#define IMPORT_TENSORFLOW_CHECKPOINT_H

#include "import/model.h"

typedef struct tf_checkpoint tf_checkpoint;

/* Reads the index, and sees that every shard is as long as that says. */
tf_checkpoint *tf_open_checkpoint(const import_source *source);

/* The tensor with that key, with its checksum verified. `slice` is empty for all of it, or a part
 * as RestoreV2 takes it: "4 5 0,2:-". It stays in its file unless it was saved in other parts. */
ir_tensor tf_restore(tf_checkpoint *checkpoint, wire_bytes key, wire_bytes slice);

#endif
