# Builds of the engine whose requests to the system can be made to fail: tests/c/failing/failing.h.
set(wrapped malloc calloc aligned_alloc realloc strdup realpath free mmap munmap mprotect
    pthread_create)
list(TRANSFORM wrapped PREPEND -Wl,--wrap=)
add_library(failing OBJECT tests/c/failing/failing.c)
target_link_options(failing INTERFACE ${wrapped})
target_link_libraries(test_allocations PRIVATE failing)

# It takes the place of the Python package's library, for tests/allocations.py.
add_library(failing_plugin SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:engine> ${plugin_sources})
target_link_libraries(failing_plugin PRIVATE failing Threads::Threads m ${CMAKE_DL_LIBS})
set_target_properties(failing_plugin PROPERTIES OUTPUT_NAME spotweld
                      LIBRARY_OUTPUT_DIRECTORY failing/spotweld)
