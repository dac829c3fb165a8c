# libperfloom-jit, as perfloom::jit (shared) and perfloom::jit-static.
file(GLOB sources CONFIGURE_DEPENDS *.c)
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

add_library(perfloom-jit SHARED ${sources})
add_library(perfloom-jit-static STATIC ${sources})
foreach(name jit jit-static)
    add_library(perfloom::${name} ALIAS perfloom-${name})
    set_target_properties(perfloom-${name} PROPERTIES OUTPUT_NAME perfloom-jit EXPORT_NAME ${name})
    target_include_directories(perfloom-${name} PUBLIC
        "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
        "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
    # Empty since glibc 2.34.
    target_link_libraries(perfloom-${name} PRIVATE ${CMAKE_THREAD_LIBS_INIT})
endforeach()

# A static copy keeps even the public names hidden, so that two in one process never mix.
target_compile_definitions(perfloom-jit PRIVATE PERFLOOM_BUILDING_SHARED)
set_target_properties(perfloom-jit PROPERTIES VERSION 1.1.0 SOVERSION 1)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    set(script "${CMAKE_CURRENT_SOURCE_DIR}/libperfloom-jit.map")
    target_link_options(perfloom-jit PRIVATE "LINKER:--version-script=${script}")
    set_target_properties(perfloom-jit PROPERTIES LINK_DEPENDS "${script}")
endif()

install(TARGETS perfloom-jit perfloom-jit-static EXPORT perfloom)
install(FILES "${PROJECT_SOURCE_DIR}/include/perfloom/jit.h"
        DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/perfloom")
install(EXPORT perfloom NAMESPACE perfloom:: FILE perfloomConfig.cmake
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/perfloom")
# The interface only ever grows.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(perfloomConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/perfloomConfigVersion.cmake"
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/perfloom")

# Writes and installs a pkg-config file that holds wherever the prefix is moved.
function(perfloom_install_pkg_config name description requires private_libraries)
    file(RELATIVE_PATH to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig"
         "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
    file(CONFIGURE OUTPUT ${name}.pc @ONLY CONTENT [[
Name: @name@
Description: @description@
Version: @PROJECT_VERSION@
Requires: @requires@
Cflags: -I${pcfiledir}/@to_include@
Libs: -L${pcfiledir}/.. -l@name@
Libs.private: @private_libraries@
]])
    install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${name}.pc"
            DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()
perfloom_install_pkg_config(perfloom-jit "Writes perf maps and jitdumps" "" -pthread)
