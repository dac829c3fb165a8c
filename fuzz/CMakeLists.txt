# NAME_fuzzer.c is a target, and corpus/NAME/ holds its inputs. With PERFLOOM_FUZZ it is linked with
# libFuzzer; otherwise it becomes a test that replays the corpus.
set(subject_folder "${CMAKE_CURRENT_BINARY_DIR}/subject")
find_program(SUBJECT_COMPILER clang-22)
find_program(SUBJECT_LINKER ld.lld-22)
add_custom_target(fuzz-subjects)

# The seeds hold the subject's addresses and build id, so the compiler and the id are fixed.
function(add_subject name build_id)
    set(output "${subject_folder}/${name}")
    add_custom_command(OUTPUT "${output}" DEPENDS subject.c VERBATIM
        WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
        COMMAND "${SUBJECT_COMPILER}" --target=x86_64-linux-gnu -O2 -g -fdebug-compilation-dir=.
                -fno-omit-frame-pointer -nostdlib -static "--ld-path=${SUBJECT_LINKER}"
                -Wl,--build-id=0x${build_id},--no-rosegment,-z,norelro ${ARGN}
                subject.c -o "${output}")
    target_sources(fuzz-subjects PRIVATE "${output}")
endfunction()

if(SUBJECT_COMPILER AND SUBJECT_LINKER)
    file(MAKE_DIRECTORY "${subject_folder}")
    add_subject(lines 1443b7e13d33271b5ce36957b8a9cae18fe4b5c1)
    add_subject(probes 9b01b306b110a263f78acd3a379d26830ede570c -fpseudo-probe-for-profiling)
    add_subject(debug-frame 00000001 -fno-asynchronous-unwind-tables)
elseif(PERFLOOM_FUZZ)
    message(FATAL_ERROR "Fuzzing needs clang-22 and lld-22")
else()
    add_test(NAME fuzz-corpus COMMAND sh -c "echo 'needs clang-22 and lld-22' && exit 77")
    set_tests_properties(fuzz-corpus PROPERTIES SKIP_RETURN_CODE 77)
    return()
endif()

add_library(fuzz-support STATIC fuzzer.c binary_walk.c conversion.c history_walk.c)
add_dependencies(fuzz-support fuzz-subjects)
target_compile_definitions(fuzz-support PUBLIC SUBJECT_FOLDER="${subject_folder}"
                           CORPUS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/corpus")
target_link_libraries(fuzz-support PUBLIC perfloom-core)
if(PERFLOOM_FUZZ)
    target_link_options(fuzz-support INTERFACE -fsanitize=fuzzer)
else()
    target_sources(fuzz-support PRIVATE replay.c)
endif()

add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.c)
perfloom_keep_for_processor(sources)
foreach(source IN LISTS sources)
    string(REGEX REPLACE ".*/|_fuzzer\\.c$" "" name "${source}")
    add_executable(fuzz-${name} "${source}")
    add_dependencies(fuzzers fuzz-${name})
    set_target_properties(fuzz-${name} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
    target_link_libraries(fuzz-${name} PRIVATE fuzz-support)
    if(NOT PERFLOOM_FUZZ)
        add_test(NAME fuzz-${name}
                 COMMAND fuzz-${name} "${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name}")
        set_tests_properties(fuzz-${name} PROPERTIES TIMEOUT 300)
    endif()
endforeach()

foreach(target fuzz-bundle fuzz-gdb_remote)
    if(NOT TARGET ${target})
        continue()
    endif()
    target_sources(${target} PRIVATE confinement.c)
    foreach(call fork execvp kill tgkill ptrace process_vm_readv process_vm_writev open stat readlink)
        target_link_options(${target} PRIVATE LINKER:--wrap=${call})
    endforeach()
endforeach()
