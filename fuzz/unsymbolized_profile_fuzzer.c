/* An unsymbolized profile, through all of profgen, with lines and with pseudo probes. */
#include "conversion.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    convert_bytes(SUBJECT_WITH_LINES, FROM_COUNTERS, (struct bytes){data, size});
    convert_bytes(SUBJECT_WITH_PROBES, FROM_COUNTERS, (struct bytes){data, size});
    return 0;
}
