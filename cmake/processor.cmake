# What needs the code cache, and so x86-64. On AArch64, the files named without_cache.c say so.
set(PERFLOOM_CODE_CACHE_FILES
    "engine/|remote/|record/(trace|exact)/|record/count/exact_count|kernel/injection\\.c")

# Drops from a list of files those that are not for the processor that we build for. The readers
# keep both their x86/ and their aarch64/ rooms, since a recording may come from either.
function(perfloom_keep_for_processor files)
    set(shared "^src/(code|space|history|pgo|report)/|^src/engine/burst/(burst|branch_log)\\.c$")
    set(foreign "/aarch64/")
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
        string(APPEND shared "|/aarch64/")
        set(foreign "/x86/|^(src|tests)/(${PERFLOOM_CODE_CACHE_FILES})")
        string(APPEND foreign "|^fuzz/(gdb_remote|journal|synopsis)_")
    endif()
    foreach(file IN LISTS ${files})
        cmake_path(RELATIVE_PATH file BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE name)
        if(name MATCHES "${foreign}" AND NOT name MATCHES "${shared}")
            list(REMOVE_ITEM ${files} "${file}")
        endif()
    endforeach()
    set(${files} "${${files}}" PARENT_SCOPE)
endfunction()
