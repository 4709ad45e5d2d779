# Systems with glibc 2.17 have older versions of the command's libraries, or none, so it brings them along.

# Arguments: where the command is installed, the folder for the libraries, and the one for their licences.
function(install_bundled_libraries command_dir library_dir licence_dir)
    set(packages jansson elfutils elfutils bzip2 liblzma libzlib zstd xxhash) # the last is compiled in
    set(sonames libjansson.so.4 libdw.so.1 libelf.so.1 libbz2.so.1.0 liblzma.so.5 libz.so.1 libzstd.so.1)
    foreach(package soname IN ZIP_LISTS packages sonames)
        if(soname)
            file(REAL_PATH ${CLFERRY_CONDA_ENV}/lib/${soname} library)
            install(FILES ${library} DESTINATION ${library_dir} RENAME ${soname})
        endif()

        file(GLOB record ${CLFERRY_CONDA_ENV}/conda-meta/${package}-[0-9]*.json)
        file(READ ${record} description)
        string(JSON version GET "${description}" version)
        string(JSON unpacked GET "${description}" extracted_package_dir)
        install(DIRECTORY ${unpacked}/info/licenses/ DESTINATION ${licence_dir}/${package}-${version})
    endforeach()

    # DT_RPATH, which comes before LD_LIBRARY_PATH and whatever older versions that names.
    cmake_path(RELATIVE_PATH library_dir BASE_DIRECTORY ${command_dir} OUTPUT_VARIABLE relative)
    set_property(TARGET clferry_command APPEND PROPERTY INSTALL_RPATH $ORIGIN/${relative})
    target_link_options(clferry_command PRIVATE LINKER:--disable-new-dtags)
endfunction()
