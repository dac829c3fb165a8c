/* Runs all of profgen on the subject, for the targets whose input is one of its files. */
#pragma once

#include "fuzzer.h"
#include "pgo/model/settings.h"

/* The subject, built without and with pseudo probes. */
#define SUBJECT_WITH_LINES SUBJECT_FOLDER "/lines"
#define SUBJECT_WITH_PROBES SUBJECT_FOLDER "/probes"

enum conversion_input { FROM_SAMPLES, FROM_COUNTERS, FROM_PROFILE };

/* The bits of `variant` choose the format and the settings. The result is thrown away. */
void convert_file(const char *binary, enum conversion_input kind, const char *path, size_t variant);
void convert_bytes(const char *binary, enum conversion_input kind, struct bytes input);
