# Builds against an installed Spotweld:
#   cmake -S examples/c -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(spotweld_examples LANGUAGES C CXX)

find_package(spotweld 0.1 REQUIRED)

add_executable(run_model run_model.c)
target_link_libraries(run_model PRIVATE spotweld::spotweld)

add_executable(own_ops own_ops.c)
target_link_libraries(own_ops PRIVATE spotweld::static)

add_executable(fit_line fit_line.cpp)
target_link_libraries(fit_line PRIVATE spotweld::spotweld)
