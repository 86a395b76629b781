add_library(efa_standin SHARED completions.cpp device.cpp posting.cpp queue_pairs.cpp requester.cpp responder.cpp)
set_target_properties(efa_standin PROPERTIES OUTPUT_NAME efa SOVERSION 1
                                             LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/standins")
target_include_directories(efa_standin PRIVATE ${verbs_INCLUDE_DIRS})
target_compile_options(efa_standin PRIVATE -O0)
target_link_libraries(efa_standin PRIVATE Threads::Threads)
