/* Stands in for the fuzzer in the test build: runs a target on each file of a corpus, as TAP. */
#include <dirent.h>
#include <sys/stat.h>

#include "fuzz/fuzz.h"
#include "lib/base/error.h"
#include "lib/base/memory.h"

static void replay(const char *path)
{
    struct stat status;
    FILE *file = fopen(path, "rbe");
    if (!file || fstat(fileno(file), &status) != 0)
        fatal("cannot open %s", path);

    /* No spare byte, so that the sanitizer sees a read past the end. */
    size_t size = (size_t)status.st_size;
    uint8_t *data = allocate_raw(size_max(size, 1));
    if (fread(data, 1, size, file) != size || fclose(file) != 0)
        fatal("cannot read %s", path);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

int main(int argc, char **argv)
{
    if (argc != 2)
        fatal("usage: %s CORPUS", argv[0]);
    struct dirent **entries = NULL;
    int count = scandir(argv[1], &entries, is_visible, alphasort);
    if (count <= 0)
        fatal("no inputs in %s", argv[1]);

    printf("1..1\n");
    for (int i = 0; i < count; i++) {
        char *path = format_string("%s/%s", argv[1], entries[i]->d_name);
        (void)fprintf(stderr, "%s\n", path);
        replay(path);
        free(path);
        free(entries[i]);
    }
    free(entries);
    printf("ok 1 - the properties hold for the corpus\n");
    return 0;
}
