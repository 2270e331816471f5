/* An .npy file. What is read must come back the same from a file that we write. */
#include "cli/cli.h"
#include "common/harness.h"

#include <string.h>

fuzz_mutator *const fuzz_mutate = fuzz_mutate_words;

static wire_bytes elements_of(const sw_tensor *tensor)
{
    return (wire_bytes){tensor->data, sw_tensor_bytes(tensor)};
}

void fuzz_read(mem_arena *arena, wire_bytes bytes)
{
    fuzz_write_file("given.npy", bytes);

    sw_tensor given = cli_read_npy(arena, "given.npy");
    FILE *file = fuzz_new_file("written.npy");
    FUZZ_REQUIRE(cli_write_npy(arena, file, &given) && fclose(file) == 0);

    sw_tensor again = cli_read_npy(arena, "written.npy");
    FUZZ_REQUIRE(again.dtype == given.dtype && again.rank == given.rank);
    FUZZ_REQUIRE(!memcmp(again.shape, given.shape, sizeof given.shape));
    FUZZ_REQUIRE(fuzz_same(elements_of(&again), elements_of(&given)));
}
