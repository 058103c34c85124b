# Targets: fpgen::fpgen (the runtime), fpgen::spec (YAML at run time) and fpgen::cli (the command).
include("${CMAKE_CURRENT_LIST_DIR}/fpgen-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/add_formats.cmake")
