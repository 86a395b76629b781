add_subdirectory(nodeconf)
add_subdirectory(hooks)
