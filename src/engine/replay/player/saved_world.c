#include "engine/replay/player/saved_world.h"

#include "engine/replay/player/members.h"

static struct error *take_space(struct saved_space *saved, struct played_space *space)
{
    *saved = (struct saved_space){
        .number = space->number, .program = space->program, .vdso = space->vdso};
    TRY(vec_append(&saved->advice, space->advice.items, space->advice.count));
    vec_for_each (thread, &space->threads) {
        TRY(vec_push(&saved->threads, (struct saved_thread){.facts = (*thread)->public}));
        TRY(members_get_vectors(*thread, &vec_last(&saved->threads)->vectors));
    }
    return sandbox_fork(&space->replayer->sandbox, &space->process, &saved->process);
}

struct error *saved_world_take(struct saved_world *saved, struct replayer *replayer)
{
    *saved = (struct saved_world){.space = replayer->space ? replayer->space->number : 0,
                                  .thread = replayer->thread ? replayer->thread->public.number : 0,
                                  .place = journal_tell(&replayer->reader),
                                  .summary = replayer->summary};
    if (replayer->calls_used < replayer->calls.count)
        TRY(vec_append(&saved->calls, replayer->calls.items + replayer->calls_used,
                       replayer->calls.count - replayer->calls_used));
    TRY(vec_extend_to(&saved->spaces, replayer->living.count));
    for (size_t i = 0; i < saved->spaces.count; i++)
        TRY(take_space(&saved->spaces.items[i], replayer->living.items[i]));
    return NULL;
}

static struct error *restore_space(struct saved_space *saved, struct replayer *replayer)
{
    TRY(members_add_space(replayer, saved->number, &saved->process));
    replayer->space->program = saved->program;
    replayer->space->vdso = saved->vdso;
    TRY(vec_append(&replayer->space->advice, saved->advice.items, saved->advice.count));
    vec_for_each (thread, &saved->threads) {
        TRY(members_add_thread(replayer, &thread->facts));
        TRY(members_set_vectors(replayer->thread,
                                (struct bytes){thread->vectors.items, thread->vectors.count}));
    }
    return NULL;
}

struct error *saved_world_restore(struct saved_world *saved, struct replayer *replayer)
{
    members_drop_all(replayer);
    vec_for_each (space, &saved->spaces)
        TRY(restore_space(space, replayer));
    replayer->space = members_space(replayer, saved->space);
    replayer->thread = members_thread(replayer, saved->thread);
    replayer->summary = saved->summary;
    replayer->is_checking = false;
    replayer->calls.count = replayer->calls_used = 0;
    TRY(vec_append(&replayer->calls, saved->calls.items, saved->calls.count));
    return journal_seek(&replayer->reader, saved->place);
}

void saved_world_read(const struct saved_world *saved, u64 space, u64 address, void *buffer,
                      size_t size)
{
    vec_for_each (each, &saved->spaces)
        if (each->number == space)
            tracee_read_some(each->process.tid, address, buffer, size);
}

void saved_world_free(struct saved_world *saved)
{
    vec_for_each (space, &saved->spaces) {
        sandbox_end(&space->process);
        vec_for_each (thread, &space->threads)
            vec_free(&thread->vectors);
        vec_free(&space->threads);
        vec_free(&space->advice);
    }
    vec_free(&saved->spaces);
    vec_free(&saved->calls);
}
