#include "remote/debuggee/meter.h"

#include "record/count/count_table.h"

struct error *meter_start(struct meter *meter, pid_t pid, text_vec events,
                          struct warnings *warnings)
{
    struct event_counters *counters;
    TRY(counters_open(&(struct counters_options){.events = events, .pid = pid}, warnings,
                      &counters));
    meter_stop(meter);
    meter->counters = counters;
    TRY(counters_read(counters, &meter->before));
    return counters_read(counters, &meter->latest);
}

struct error *meter_note_stop(struct meter *meter)
{
    if (!meter->counters)
        return NULL;
    count_vec spare = meter->before;
    meter->before = meter->latest;
    meter->latest = spare;
    return counters_read(meter->counters, &meter->latest);
}

struct error *meter_print(const struct meter *meter, struct output *output)
{
    AUTO_VEC count_vec run = {0};
    for (size_t i = 0; i < MIN(meter->latest.count, meter->before.count); i++)
        TRY(vec_push(&run, count_since(&meter->latest.items[i], &meter->before.items[i])));
    output_text(output, "Since the last stop:\n");
    count_table_write(output, &run, NULL, 0);
    output_text(output, "Since counting began:\n");
    count_table_write(output, &meter->latest, NULL, 0);
    return NULL;
}

void meter_stop(struct meter *meter)
{
    if (meter->counters)
        counters_close(meter->counters);
    vec_free(&meter->latest);
    vec_free(&meter->before);
    meter->counters = NULL;
}
