/* Calls `run` on the host, as the emulator does on a Cortex-M: host INPUT_BYTES < input > output */
#include <stdio.h>
#include <stdlib.h>

size_t run(const void *input, size_t input_bytes, void *output);

int main(int count, char **arguments)
{
    size_t bytes = strtoul(arguments[count - 1], NULL, 10);
    void *input = malloc(bytes), *output = malloc(1 << 24);
    if (!input || !output || fread(input, 1, bytes, stdin) != bytes) return 1;
    fwrite(output, 1, run(input, bytes, output), stdout);
    free(input);
    free(output);
    return 0;
}
