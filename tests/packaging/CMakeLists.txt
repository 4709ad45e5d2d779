add_script(pocl packages test_packages.py)
add_test_on(pocl install ${CMAKE_CURRENT_SOURCE_DIR}/test_install.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
            ${CMAKE_INSTALL_LIBDIR})
add_label(slow packages-pocl)
takes_about(40 packages-pocl)
add_test_on(pocl cpp-install ${CMAKE_CURRENT_SOURCE_DIR}/test_cpp_install.sh ${PROJECT_BINARY_DIR}
            ${CMAKE_INSTALL_LIBDIR})
takes_about(15 cpp-install-pocl)
