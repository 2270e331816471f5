cmake_minimum_required(VERSION 3.20)
project(spotweld VERSION 0.1.0 LANGUAGES C)

option(SPOTWELD_TESTS "Build the C tests and benchmarks" OFF)
option(SPOTWELD_CHECKED "Verify the graph after every pass; one block for each allocation" OFF)
option(SPOTWELD_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(SPOTWELD_LIBFUZZER "Build the parsers' harnesses for libFuzzer, with clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Threads REQUIRED)

# Contraction is off so that a product and a sum round as they are written.
add_compile_options(-Wall -Wextra -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers
                    -Werror=implicit-function-declaration -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE SPOTWELD_VERSION="${PROJECT_VERSION}")
if(SPOTWELD_CHECKED OR CMAKE_BUILD_TYPE STREQUAL "Debug")
    add_compile_definitions(SPOTWELD_CHECKED)
endif()
if(SPOTWELD_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g)
    add_link_options(-fsanitize=address,undefined)
endif()
if(SPOTWELD_LIBFUZZER) # Tracing comparisons would take over a third of the time.
    add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp)
    file(GLOB kernels src/cpu/kernels_*.c) # Optimized, each would take clang minutes.
    set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -O0)
endif()
include_directories(include src)

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER engine_sources EXCLUDE REGEX "/src/(cli|plugin)/[^/]*$")
add_library(engine STATIC ${engine_sources})
target_link_libraries(engine PUBLIC Threads::Threads m)

# The Python package's library, which is TensorFlow's plug-in too.
file(GLOB plugin_sources CONFIGURE_DEPENDS src/plugin/*.c)
add_library(spotweld SHARED $<TARGET_OBJECTS:engine> ${plugin_sources})
target_link_libraries(spotweld PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
target_link_options(spotweld PRIVATE -Wl,-z,defs -Wl,-z,nodelete)

file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(command ${command_sources})
target_link_libraries(command PRIVATE engine)
set_target_properties(command PROPERTIES OUTPUT_NAME spotweld RUNTIME_OUTPUT_DIRECTORY bin)

if(SKBUILD)
    install(TARGETS spotweld LIBRARY DESTINATION spotweld)
    install(TARGETS command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
    include(cmake/libraries.cmake)
endif()

if(SPOTWELD_TESTS)
    enable_testing()

    # Only so that clang-tidy finds their flags.
    file(GLOB example_sources CONFIGURE_DEPENDS examples/c/*.c)
    add_library(examples OBJECT EXCLUDE_FROM_ALL ${example_sources})

    file(GLOB programs CONFIGURE_DEPENDS tests/c/test_*.c bench/*.c)
    foreach(source IN LISTS programs)
        get_filename_component(name ${source} NAME_WE)
        add_executable(${name} ${source})
        target_link_libraries(${name} PRIVATE engine)
        if(name MATCHES "^test_")
            add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
        endif()
    endforeach()
    include(cmake/failing.cmake)
    include(cmake/harnesses.cmake)
    if(NOT CMAKE_CROSSCOMPILING) # It builds and runs programs with the host's own tools.
        add_test(NAME test_installed COMMAND ${PROJECT_SOURCE_DIR}/tests/installed.sh
                 ${PROJECT_BINARY_DIR} $<$<BOOL:${SPOTWELD_SANITIZE}>:-fsanitize=address,undefined>)
    endif()
endif()
