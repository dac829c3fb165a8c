/* Finds the faults that only samples can show, each of which must touch a real share of them. */
#pragma once

#include "report/doctor/findings.h"
#include "report/profile/samples.h"

MUST_CHECK struct error *sample_check(struct input *input, struct findings *findings);
