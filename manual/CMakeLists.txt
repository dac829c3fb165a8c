# The man pages and the completions. A cross build gets them only with an emulator.
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
    message(WARNING "No man pages and no completions: set CMAKE_CROSSCOMPILING_EMULATOR for them")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB inputs CONFIGURE_DEPENDS *.in ../include/perfloom/*.h)
add_executable(write-manual ${sources})
target_link_libraries(write-manual PRIVATE perfloom-cli)

set(folder "${CMAKE_CURRENT_BINARY_DIR}")
add_custom_command(OUTPUT man/man1/perfloom.1 BYPRODUCTS perfloom.bash _perfloom
    COMMAND ${CMAKE_COMMAND} -E rm -rf man
    COMMAND ${CMAKE_COMMAND} -E make_directory man/man1 man/man3
    COMMAND write-manual "${PROJECT_SOURCE_DIR}" .
    DEPENDS write-manual ${inputs}
    VERBATIM)
add_custom_target(manual ALL DEPENDS man/man1/perfloom.1)

install(DIRECTORY "${folder}/man/" TYPE MAN)
foreach(name perfloom perfloom-profgen)
    install(FILES "${folder}/perfloom.bash" RENAME ${name}
            DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
endforeach()
install(FILES "${folder}/_perfloom" DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/site-functions")
