# The C libraries, in which only the public header's names are visible, and what installs them.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/spotweld.h)
file(STRINGS include/spotweld.h declarations REGEX "^SW_API ")
string(REGEX MATCHALL "sw_[a-z_]+\\(" names "${declarations}")
string(REPLACE "(" "" names "${names}")
list(JOIN names "\n" lines)
set(name_list ${PROJECT_BINARY_DIR}/public_names.txt)
set(version_script ${PROJECT_BINARY_DIR}/public_names.map)
file(CONFIGURE OUTPUT ${name_list} CONTENT "${lines}\n")
file(CONFIGURE OUTPUT ${version_script} CONTENT "{ global: ${names}; local: *; };\n")

# Its worker threads outlive any dlclose.
add_library(shared SHARED $<TARGET_OBJECTS:engine>)
target_link_options(shared PRIVATE -Wl,-z,defs -Wl,-z,nodelete
                    -Wl,--version-script=${version_script})
target_link_libraries(shared PRIVATE Threads::Threads m)
set_target_properties(shared PROPERTIES EXPORT_NAME spotweld LINK_DEPENDS ${version_script}
                      VERSION ${PROJECT_VERSION} SOVERSION 0)

# One object, so that the engine's own names cannot clash with a program's.
add_custom_command(
    OUTPUT spotweld.o
    COMMAND ${CMAKE_LINKER} -r -o spotweld.o $<TARGET_OBJECTS:engine>
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbols=${name_list} spotweld.o
    DEPENDS engine ${name_list}
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(static STATIC ${PROJECT_BINARY_DIR}/spotweld.o)
target_link_libraries(static INTERFACE -pthread m)

foreach(library shared static)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME spotweld LINKER_LANGUAGE C
                          LIBRARY_OUTPUT_DIRECTORY lib ARCHIVE_OUTPUT_DIRECTORY lib)
    target_include_directories(${library} INTERFACE
                               $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/spotweld)
write_basic_package_version_file(spotweld-config-version.cmake COMPATIBILITY AnyNewerVersion)

# The paths are relative to the file, so that they hold under any --prefix.
file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/spotweld.pc.in spotweld.pc @ONLY)

install(TARGETS command)
install(TARGETS shared static EXPORT spotweld)
install(EXPORT spotweld NAMESPACE spotweld:: FILE spotweld-config.cmake
        DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/spotweld-config-version.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/spotweld.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES include/spotweld.h TYPE INCLUDE)
