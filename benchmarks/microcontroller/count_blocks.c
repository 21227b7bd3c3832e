/* The emulator calls this for each block of instructions that it enters. A callback in Python is 100 times slower.
   The running sum of `changes` is how often each halfword of the flash was run. */
#include <stdint.h>

void count_block(void *emulator, uint64_t address, uint32_t size, int64_t *changes)
{
    (void)emulator;
    changes[address / 2] += 1;
    changes[(address + size) / 2] -= 1;
}
