# Where the installed program finds the Java agent, wherever the prefix is moved.
file(RELATIVE_PATH to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_source_files_properties(src/record/sample/jvm_agent.c PROPERTIES
                            COMPILE_DEFINITIONS PERFLOOM_BIN_TO_LIB="${to_libraries}")
