# The LLDB commands. The script finds its package beside it, and the program in ../../bin.
install(DIRECTORY "${PROJECT_SOURCE_DIR}/lldb/" DESTINATION "${CMAKE_INSTALL_DATADIR}/perfloom"
        COMPONENT lldb FILES_MATCHING PATTERN "*.py" PATTERN "__pycache__" EXCLUDE)
