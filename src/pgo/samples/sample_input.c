#include "pgo/samples/sample_input.h"

#include "formats/perf_file.h"
#include "pgo/samples/recording_reader.h"
#include "pgo/samples/script_reader.h"

struct error *sample_reader_read(struct sample_reader *reader, const char *path)
{
    OWNED(byte_stream) input = NULL;
    TRY(byte_stream_open(path, &input));
    TRY(sample_reader_provide(reader, 1));
    if (perf_file_has_magic(byte_stream_start(input))) {
        TRY(sample_reader_read_recording(reader, input));
    } else {
        reader->has_read_text = true;
        TRY(sample_reader_read_script(reader, input));
    }
    enum input_kind kind = reader->collectors[0]->kind;
    if (kind == INPUT_HYBRID && !reader->matcher.settings->ignore_stacks)
        reader->with_stacks = byte_stream_name(input);
    else if (kind != INPUT_UNDECIDED)
        reader->without_stacks = byte_stream_name(input);
    if (!reader->with_stacks || !reader->without_stacks)
        return NULL;
    return error_remedy(error_new("the samples of %s have call stacks and those of %s have none",
                                  reader->with_stacks, reader->without_stacks),
                        "pass --ignore-stack-samples, or convert them separately");
}
