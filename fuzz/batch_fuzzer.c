/* The out-of-process batch. One that is accepted must survive a copy, and turn into whole jitdump
 * records. One that is refused must leave nothing behind. */
#include <perfloom/jit.h>

#include "fuzzer.h"
#undef TRY /* the library has its own */
#include "jit/batch.h"
#include "jit/records.h"

enum { HEADER_SIZE = 16, STATED_SIZE_AT = 8 };

static int write_records(void *context, const struct change *change, struct perfloom_error *error)
{
    (void)context, (void)error;
    AUTO_FREE u8 *records = malloc(change->records_size);
    REQUIRE(records);
    u64 head = plj_records_write(change, &(struct stamp){0}, records), at = 0;
    memcpy(records, &head, sizeof head);
    while (at < change->records_size) {
        memcpy(&head, records + at, sizeof head);
        REQUIRE(head_size(head) && head_size(head) % 8 == 0);
        at += head_size(head);
    }
    REQUIRE(at == change->records_size);
    return 0;
}

static void apply(const u8 *data, size_t size)
{
    struct perfloom_jit *copy;
    struct perfloom_error error;
    REQUIRE(perfloom_jit_batch_open(&copy, NULL) == 0);
    int failure = perfloom_jit_batch_apply(copy, data, size, &error);
    size_t copy_size;
    const void *copied = perfloom_jit_batch_bytes(copy, &copy_size);
    if (failure) {
        REQUIRE(error.code == failure && copy_size == HEADER_SIZE);
    } else {
        REQUIRE(copy_size == size && memcmp(copied, data, size) == 0);
        REQUIRE(plj_batch_replay(data, size, write_records, NULL, NULL) == 0);
    }
    perfloom_jit_close(copy);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    apply(data, size);
    if (size < HEADER_SIZE)
        return 0;
    /* Otherwise nearly every mutation would stop at the header. */
    AUTO_FREE u8 *resized = malloc(size);
    REQUIRE(resized);
    memcpy(resized, data, size);
    memcpy(resized + STATED_SIZE_AT, &(u64){size}, sizeof(u64));
    apply(resized, size);
    return 0;
}
