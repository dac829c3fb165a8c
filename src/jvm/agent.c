/* libperfloom-jvm: a JVMTI agent that describes a JVM's code through libperfloom-jit. It starts
 * with the JVM or is loaded into a running one; docs/java.md has its options. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "code_log.h"
#include "compiled_method.h"

/* It lasts as long as the JVM, since an event may be on its way at any time. */
struct agent {
    struct code_log log;
    struct java_name_cache names;
    bool is_leased;    /* it works for a recorder, and only while that holds a lock on its folder */
    int folder;        /* of a leased agent */
    atomic_int replay; /* the thread that is being told of earlier code, or 0 */
};

static const jvmtiEvent events[] = {JVMTI_EVENT_COMPILED_METHOD_UNLOAD,
                                    JVMTI_EVENT_COMPILED_METHOD_LOAD,
                                    JVMTI_EVENT_DYNAMIC_CODE_GENERATED};

static bool switch_events(jvmtiEnv *jvmti, jvmtiEventMode mode)
{
    bool went_well = true;
    for (size_t i = 0; i < sizeof events / sizeof events[0]; i++)
        went_well &=
            (*jvmti)->SetEventNotificationMode(jvmti, mode, events[i], NULL) == JVMTI_ERROR_NONE;
    return went_well;
}

/* Whoever put the agent on a command line has no other way to learn of a failure. */
static void complain(const struct agent *agent, const char *message)
{
    if (!agent->is_leased)
        dprintf(STDERR_FILENO, "libperfloom-jvm: %s\n", message);
}

/* NULL once it has been stopped. */
static struct agent *working_agent(jvmtiEnv *jvmti)
{
    struct agent *agent = NULL;
    (*jvmti)->GetEnvironmentLocalStorage(jvmti, (void **)&agent);
    return agent && code_log_is_open(&agent->log) ? agent : NULL;
}

static struct perfloom_jit_function function_at(struct agent *agent, const void *code, jint size)
{
    bool is_replayed = agent->replay && agent->replay == gettid();
    return (struct perfloom_jit_function){.struct_size = sizeof(struct perfloom_jit_function),
                                          .code = code,
                                          .code_size = (size_t)size,
                                          .existed_since = is_replayed ? PERFLOOM_JIT_EARLIER
                                                                       : PERFLOOM_JIT_NOW};
}

/* A replay lists single stubs, and later the blocks that hold them. And it must not undo what has
 * happened since it began. */
static void load(struct agent *agent, const struct perfloom_jit_function *function)
{
    if (code_log_load(&agent->log, function, function->existed_since != PERFLOOM_JIT_NOW))
        complain(agent, agent->log.first_error.message);
}

static void JNICALL on_method(jvmtiEnv *jvmti, jmethodID id, jint size, const void *code,
                              jint map_length, const jvmtiAddrLocationMap *map, const void *records)
{
    (void)map_length, (void)map;
    struct agent *agent = working_agent(jvmti);
    if (!agent) {
        /* Only a thread of the JVM can do this, and the one that stopped the agent is none. */
        switch_events(jvmti, JVMTI_DISABLE);
        return;
    }
    struct compiled_method compiled = {
        .function = function_at(agent, code, size), .jvmti = jvmti, .names = &agent->names};
    if (compiled_method_describe(&compiled, id, records))
        load(agent, &compiled.function);
    compiled_method_free(&compiled);
}

static void JNICALL on_unload(jvmtiEnv *jvmti, jmethodID id, const void *code)
{
    (void)id;
    struct agent *agent = working_agent(jvmti);
    if (agent && code_log_unload(&agent->log, code))
        complain(agent, agent->log.first_error.message);
}

static void JNICALL on_stub(jvmtiEnv *jvmti, const char *name, const void *code, jint size)
{
    struct agent *agent = working_agent(jvmti);
    if (!agent)
        return;
    struct perfloom_jit_function function = function_at(agent, code, size);
    function.name = name && *name ? name : "stub";
    load(agent, &function);
}

static bool listen_to(JavaVM *vm, struct agent *agent, jvmtiEnv **jvmti)
{
    const jvmtiCapabilities needs = {.can_generate_compiled_method_load_events = 1,
                                     .can_get_source_file_name = 1,
                                     .can_get_line_numbers = 1};
    const jvmtiEventCallbacks callbacks = {.CompiledMethodLoad = on_method,
                                           .CompiledMethodUnload = on_unload,
                                           .DynamicCodeGenerated = on_stub};
    return (*vm)->GetEnv(vm, (void **)jvmti, JVMTI_VERSION_1_2) == JNI_OK &&
           (**jvmti)->AddCapabilities(*jvmti, &needs) == JVMTI_ERROR_NONE &&
           (**jvmti)->SetEnvironmentLocalStorage(*jvmti, agent) == JVMTI_ERROR_NONE &&
           (**jvmti)->SetEventCallbacks(*jvmti, &callbacks, sizeof callbacks) == JVMTI_ERROR_NONE &&
           switch_events(*jvmti, JVMTI_ENABLE);
}

static bool replay_earlier_code(jvmtiEnv *jvmti, struct agent *agent)
{
    agent->replay = gettid();
    bool went_well =
        (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_DYNAMIC_CODE_GENERATED) == JVMTI_ERROR_NONE &&
        (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD) == JVMTI_ERROR_NONE;
    agent->replay = 0;
    return went_well;
}

/* The lock is free however the recorder has ended. */
static void *await_end_of_lease(void *context)
{
    struct agent *agent = context;
    pthread_setname_np(pthread_self(), "perfloom-jvm");
    while (flock(agent->folder, LOCK_SH) != 0 && errno == EINTR)
        continue;
    code_log_close(&agent->log);
    java_name_cache_empty(&agent->names);
    close(agent->folder);
    return NULL;
}

static int watch_lease(struct agent *agent, const char *folder)
{
    agent->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (agent->folder < 0)
        return errno;
    /* The thread must take none of the program's signals. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, await_end_of_lease, agent);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        close(agent->folder);
    else
        pthread_detach(thread);
    return failure;
}

static bool take_word(const char **text, const char *word)
{
    size_t length = strlen(word);
    if (strncmp(*text, word, length) != 0 || ((*text)[length] && (*text)[length] != ','))
        return false;
    *text += length + ((*text)[length] == ',');
    return true;
}

/* The folder comes last, so that its name may hold commas. */
static bool parse_options(const char *text, struct perfloom_jit_options *options, bool *is_leased)
{
    static const char folder_key[] = "dir=";
    const char *choice = getenv("PERFLOOM_JIT");
    options->output = choice && *choice ? PERFLOOM_JIT_FROM_ENVIRONMENT : PERFLOOM_JIT_DUMP;
    while (text && *text && strncmp(text, folder_key, strlen(folder_key)) != 0) {
        if (take_word(&text, "dump"))
            options->output = PERFLOOM_JIT_DUMP;
        else if (take_word(&text, "map"))
            options->output = PERFLOOM_JIT_MAP;
        else if (take_word(&text, "both"))
            options->output = PERFLOOM_JIT_BOTH;
        else if (take_word(&text, "lease"))
            *is_leased = true;
        else
            return false;
    }
    options->directory = text && *text ? text + strlen(folder_key) : NULL;
    return options->directory || !*is_leased;
}

/* Returns 0 or an errno value. */
static int start(JavaVM *vm, const char *text, bool is_running)
{
    struct agent *agent = calloc(1, sizeof *agent);
    if (!agent)
        return ENOMEM;
    struct perfloom_jit_options options = {.struct_size = sizeof options};
    if (!parse_options(text, &options, &agent->is_leased)) {
        complain(agent, "its options are dump, map or both, and last dir=FOLDER");
        free(agent);
        return EINVAL;
    }
    int failure = code_log_open(&agent->log, &options);
    if (failure)
        complain(agent, agent->log.first_error.message);
    if (!agent->log.jit) {
        free(agent);
        return is_running ? failure : 0; /* a program should run even if it cannot be profiled */
    }
    jvmtiEnv *jvmti;
    if (!listen_to(vm, agent, &jvmti) || (is_running && !replay_earlier_code(jvmti, agent))) {
        complain(agent, "this JVM does not tell of its compiled code");
        failure = ENOTSUP;
    }
    if (!failure && agent->is_leased)
        failure = watch_lease(agent, options.directory);
    if (failure)
        code_log_close(&agent->log);
    return is_running ? failure : 0;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved)
{
    (void)reserved;
    return start(vm, options, false);
}

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
    (void)reserved;
    return start(vm, options, true);
}
